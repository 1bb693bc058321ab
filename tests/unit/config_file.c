/* Config files as people save them, and the ones that must be refused. */
#include <locale.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "harness/harness.h"
#include "loader/setup.h"
#include "settings/config_file.h"

static tutti_status_t read_path(const char *path, setup_t **setup)
{
    return setup_create(&(tutti_config_t){.size = sizeof(tutti_config_t), .file = path}, setup);
}

static void expect_path_refused(const char *path, const char *part)
{
    setup_t *setup;

    EXPECT_ERROR(read_path(path, &setup), TUTTI_ERR_CONFIG, part);
    EXPECT_CONTAINS(tutti_last_error(), path);
}

static void expect_refused(const char *text, const char *part)
{
    expect_path_refused(scratch_file("bad.cfg", text), part);
}

static const char *repeated(const char *text, size_t times)
{
    char *all = scratch_memory(strlen(text) * times + 1);

    for (char *end = all; times; times--)
        end = stpcpy(end, text);
    return all;
}

TEST(config_file, every_spelling_gives_the_same_settings)
{
    static const char *const files[] = {
        "timeout = \"1.5s\";\nscratch_size = \"1M\";\nreproducible = \"y\";\niface = \"a,b\";\n"
        "tl = { shm = { score = \"9999\"; }; };\n",
        "timeout = 1.5; scratch_size = 1048576; reproducible = true; iface = [\"a\", \"b\"];\n"
        "tl: { shm: { score: 9999 } }",
        "\xef\xbb\xbfTimeOut = 1500ms\r\nSCRATCH-SIZE = 0x100000L\r\nReproducible = 1 # \"\r\n"
        "iface = (\"a\", \"\", \"b\")\r\nTL.shm.score = 9999 // no newline follows",
        "# lone returns\rTUTTI_TIMEOUT\u00a0=1.5\rscratch_size=1MiB\rreproducible=TRUE\r"
        "iface=\" a, b \"\r/* @include { */ tl_shm_score=9999\rtoken=\"\"",
        "export TUTTI_TIMEOUT=1.5 s\nTUTTI_SCRATCH_SIZE=1\u00a0MiB # a comment\nreproducible = "
        "yes\n"
        "TUTTI_IFACE=a,b\ntl = { shm = { score = 9999 } }",
        "iface = a, b, reproducible = on timeout = '1500 ms'; scratch_size =\n1024k\n"
        "tl = {shm: {score = 09999}}",
        "timeout = .025m/* c */, scratch_size: 1M tl.shm.score = 9999#x\nreproducible = Y\r\niface "
        "= [a , "
        "'b']",
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const component_t *tls;
        setup_t *setup;
        int count;

        EXPECT_OK(read_path(scratch_file("good.cfg", files[i]), &setup));
        const core_settings_t *core = setup_core(setup);
        EXPECT_EQUAL(core->timeout, 1500 * MILLISECOND);
        EXPECT_EQUAL(core->scratch_size, 1 << 20);
        EXPECT(core->reproducible && !core->token);
        EXPECT_TEXT(core->iface, "a,b");
        EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, false, &tls, &count));
        EXPECT_EQUAL(tls[0].score, 9999);
        setup_release(setup);
    }
}

TEST(config_file, strings_and_lists_arrive_unchanged)
{
    setup_t *setup;

    EXPECT_OK(read_path(scratch_file("a.cfg", "token = \"a.b \\\" # {{ @ = 1 \u00e9\";\n"
                                              "host_id = 4294967297;\n"
                                              "tune = [\"allgather:@ring\", \"bcast:@tree\"];"),
                        &setup));
    EXPECT_TEXT(setup_core(setup)->token, "a.b \" # {{ @ = 1 \u00e9");
    EXPECT_TEXT(setup_core(setup)->host_id, "4294967297");
    EXPECT_TEXT(setup_core(setup)->tune, "allgather:@ring#bcast:@tree");
    setup_release(setup);
}

TEST(config_file, a_value_without_quotes_arrives_whole)
{
    static const char *const values[] = {"allgather:0-4k:[2-8]:@bruck#allreduce:@ring",
                                         "0-4k,1m-inf:@ring",
                                         "10.0.0.1:7000",
                                         "node-1:7000",
                                         "/a//b/*c",
                                         ".//b",
                                         "my traces \u00e9",
                                         "3 ranks on 1 host, crowded",
                                         "YWJj+/==",
                                         "1XL",
                                         "it's",
                                         "^a,b",
                                         "=eth0,=eth1",
                                         "^=docker0,lo",
                                         "TRUE"};
    static const char *const ends[] = {"",        ";",        ",\n",  " # c\n",
                                       " // c\n", " /* c */", "\r\n", " size = 2"};

    for (size_t i = 0; i < COUNT_OF(values) * COUNT_OF(ends); i++) {
        const char *value = values[i / COUNT_OF(ends)];
        setup_t *setup;

        EXPECT_OK(read_path(
            scratch_file("a.cfg", scratch_text("host_id = %s%s", value, ends[i % COUNT_OF(ends)])),
            &setup));
        EXPECT_TEXT(setup_core(setup)->host_id, value);
        setup_release(setup);
    }
}

TEST(config_file, a_line_with_no_one_meaning_names_its_key)
{
    static const char *const cases[][2] = {{"timeout =\nlog_level = info", "timeout"},
                                           {"timeout = ;", "timeout"},
                                           {"timeout =", "timeout"},
                                           {"timeout 90s", "timeout"},
                                           {"timeout = \"90\" s", "timeout"},
                                           {"timeout == 5", "timeout"},
                                           {"timeout = 1,5", "timeout"},
                                           {"timeout = 1;\ntimeout = 2;", "timeout"},
                                           {"timeout = 5 ; seconds", "timeout"},
                                           {"\"timeout\" = 5", "timeout"},
                                           {"scratch_size = 1,048,576", "scratch_size"},
                                           {"rank = 99999999999999999999", "rank"},
                                           {"tls = \"self\", \"shm\"", "tls"},
                                           {"iface = a,\nb", "iface"},
                                           {"token = #a\nsize = 1", "token"},
                                           {"token = a;b", "token"},
                                           {"token = \"a", "token"},
                                           {"host_id = a,size=2", "host_id"},
                                           {"host_id: a, size: 2", "host_id"},
                                           {"host_id = $HOSTNAME", "host_id"},
                                           {"trace_dir = \"$HOME/a\"", "trace_dir"},
                                           {"trace_dir = [\"a\", \"b\"]", "trace_dir"},
                                           {"tune = @ring # bcast:@tree", "tune"},
                                           {"tune = @ring; bcast:@tree", "tune"},
                                           {"tune = [bcast,reduce:@tree]", "tune"},
                                           {"tl = { shm = { score = 1; };", "score"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refused(cases[i][0], cases[i][1]);
}

TEST(config_file, a_token_that_lacks_its_quotes_is_not_shown)
{
    for (const char *const *text =
             STRINGS("token = ab;+SECRET/x", "TUTTI_TOKEN = \"a\"b!SECRET", "Token = a;!SECRET");
         *text; text++) {
        expect_refused(*text, "(hidden)");
        EXPECT_THAT(!strstr(tutti_last_error(), "SECRET"), "%s", tutti_last_error());
    }
}

TEST(config_file, an_empty_one_sets_nothing)
{
    setup_t *setup;

    EXPECT_OK(read_path(scratch_file("empty.cfg", ""), &setup));
    EXPECT_TEXT(setup_origin(setup, "timeout"), "the default");
    setup_release(setup);
    EXPECT_OK(read_path("/dev/null", &setup));
    setup_release(setup);
}

TEST(config_file, a_mistake_is_reported_with_its_line)
{
    expect_refused("timeout = 1;\n\nsize = = 2;\n", "line 3: syntax error");
    expect_refused("\r\nself_copy loopback;\r\n", "line 2: syntax error");
    expect_refused("\ntimeout = 1 2;", "line 2, but it takes a duration");
    expect_refused("\n\"timeout\" = \"1\";", "line 2: syntax error");
    expect_refused("size = 1,\n\"x\";", "line 2: syntax error");
    expect_refused("size = 1;\n/.timeout = 2;", "line 2: syntax error");
    expect_refused("token = 'abc;\n'", "line 1: syntax error");
    expect_refused("\ntoken = \"abc;\n\n", "line 2: syntax error: a quote is never closed");
    expect_refused("\n/* timeout = 1;\n", "line 2: syntax error: a comment is never closed");
    expect_refused("token = \u201cabc\u201d;", "curly quote");
    expect_refused("timeout = 1;\ntimeout = 2;", "line 2: duplicate");
    expect_refused("timeout = 1;\nTIMEOUT = 2;", "line 2: TIMEOUT is already set");
    expect_refused("\ntimeout = \"soon\";", "line 2, but it takes a duration");
    expect_refused("tls = ([\"self\"]);", "line 1: a list may hold only plain values");
    expect_refused("config_file = \"other.cfg\";", "cannot name another");
    expect_refused("@include \"/\"\n", "@include is not supported");
}

TEST(config_file, an_integer_past_32_bits_does_not_wrap)
{
    expect_refused("scratch_size = 4296015872;", "\"4296015872\""); /* 2^32 + 1 MiB */
    expect_refused("rank = 0x100000001;", "\"0x100000001\"");
}

TEST(config_file, what_is_no_text_file_is_refused_at_once)
{
    const char *fifo = scratch_text("%s/fifo", scratch_directory());
    const char *padded = scratch_file("padded.cfg", "timeout = 1;");

    EXPECT(mkfifo(fifo, 0600) == 0 && truncate(padded, 100) == 0);
    expect_path_refused(scratch_text("%s/missing.cfg", scratch_directory()), "No such file");
    expect_path_refused(scratch_directory(), "folder");
    expect_path_refused(fifo, "not a regular file");
    expect_path_refused("/dev/zero", "not a regular file");
    expect_path_refused(padded, "NUL bytes");
}

TEST(config_file, the_limits_are_exact)
{
    const char *nested = scratch_text("%s%s", repeated("a={", CONFIG_FILE_MAX_DEPTH),
                                      repeated("}", CONFIG_FILE_MAX_DEPTH));
    setup_t *setup;

    EXPECT_OK(read_path(scratch_file("deep.cfg", nested), &setup));
    setup_release(setup);
    expect_refused(scratch_text("b={%s}", nested), "limit of 8");
    EXPECT_OK(read_path(scratch_file("big.cfg", repeated("\n", CONFIG_FILE_MAX_BYTES)), &setup));
    setup_release(setup);
    expect_refused(repeated("\n", CONFIG_FILE_MAX_BYTES + 1), "limit of 1 MiB");
    expect_refused(repeated("a=1\n", CONFIG_FILE_MAX_KEYS + 1), "line 2049: there are more keys");
    expect_refused(scratch_text("%s=1", repeated("a", 256)), "limit of 255");
}

TEST(config_file, the_thread_keeps_its_locale)
{
    locale_t mine = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(mine);
    setup_t *setup;

    EXPECT_OK(read_path(scratch_file("a.cfg", "timeout = 1.5;"), &setup));
    EXPECT(uselocale(before) == mine);
    freelocale(mine);
    setup_release(setup);
}
