/* The launchers' flags, and the statistics that a job leaves. */
#include "mpi/mpirun.h"

#ifdef __SANITIZE_ADDRESS__
#define SANITIZER "-fsanitize=address"
#else
#define SANITIZER ""
#endif

typedef struct {
    void (*test)(flavour_t *flavour, const void *argument);
    flavour_t *flavour;
    const void *argument;
} case_t;

static flavour_t flavours[] = {
    {"openmpi", "mpicc.openmpi", "mpifort.openmpi",
     "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 "
     "--mca btl self,vader --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0",
     NULL},
    {"mpich", "mpicc.mpich", "mpifort.mpich", "mpirun.mpich -hosts 127.0.0.1 -iface lo", NULL},
    {"other", NULL, NULL, NULL, NULL}};

static void run_case(const void *argument)
{
    const case_t *one = argument;

#ifdef __SANITIZE_THREAD__
    test_skip("MPI is not built with TSan");
#endif
    if (run_command(STRINGS("sh", "-c", "command -v ${0%% *} && $1 -E -include mpi.h -xc /dev/null",
                            one->flavour->launcher, one->flavour->compiler))
            .status != 0)
        test_skip("%s is not installed; run contrib/install-deps --all", one->flavour->name);
    one->test(one->flavour, one->argument);
}

void add_for_each_mpi(void (*test)(flavour_t *flavour, const void *argument), const void *argument,
                      const char *name)
{
    static case_t cases[256];
    static size_t count;

    flavours[2].compiler = getenv("TEST_MPICC");
    flavours[2].fortran_compiler = getenv("TEST_MPIFORT") ?: "TEST_MPIFORT";
    flavours[2].launcher = getenv("TEST_MPIEXEC");
    for (int i = 0; i < 2 + (flavours[2].compiler && flavours[2].launcher); i++) {
        if (count == sizeof cases / sizeof *cases)
            abort();
        cases[count] = (case_t){test, &flavours[i], argument};
        test_add(run_case, &cases[count++], "mpi_%s.%s", flavours[i].name, name);
    }
}

const char *compile(const char *compiler, const char *output, const char *words)
{
    const char *path = *output == '/' ? output : scratch_text("%s/%s", scratch_directory(), output);
    const char *script = scratch_text("here=$2; cd \"$3\" && $0 " SANITIZER " %s -o \"$1\"", words);

    if (run_command(STRINGS("sh", "-c", "command -v ${0%% *}", compiler)).status != 0)
        test_skip("%s is not installed", compiler);
    EXPECT_EXIT(run_command(STRINGS("sh", "-c", script, compiler, path, (SOURCE_DIR "/tests/mpi"),
                                    scratch_directory()),
                            .deadline = 240),
                0);
    return path;
}

const char *program_of(flavour_t *flavour)
{
    static char paths[3][sizeof BUILD_DIR + 32];
    char *path = paths[flavour - flavours];

    if (!flavour->program) {
        snprintf(path, sizeof *paths, BUILD_DIR "/tests/mpi/program_%s", flavour->name);
        flavour->program = compile(flavour->compiler, path,
                                   "-g1 -D_GNU_SOURCE -Wall -Wextra -Werror -Wno-stringop-overflow "
                                   "-pthread -rdynamic \"$here\"/program/*.c -lm");
    }
    return flavour->program;
}

outcome_t mpirun(const flavour_t *flavour, int ranks, const char *program, const char *arguments,
                 const char *const *environment)
{
    /* The MPIs leak, and neither UCX's hooks on mmap nor hwloc's plugins are for ASan. */
    const char *script =
        scratch_text("cd \"$0\" && rm -f stats calls && export TUTTI_STATS=stats TEST_CALLS=calls "
                     "UCX_TLS=self,sm UCX_MEM_EVENTS=no HWLOC_PLUGINS_PATH=/nowhere "
                     "ASAN_OPTIONS=detect_leaks=0 && "
                     "exec $1 -n %d \"$2\" exec \"$3\" %s",
                     ranks, arguments);

    return run_command(
        STRINGS("sh", "-c", script, scratch_directory(), flavour->launcher, TUTTI_COMMAND, program),
        .environment = environment, .deadline = 120);
}

json_t *line_of(const char *file, int rank)
{
    char *rest = read_file(scratch_text("%s/%s", scratch_directory(), file));

    for (const char *text; (text = strsep(&rest, "\n")) && *text;) {
        json_t *line = json_loads(text, 0, NULL);

        EXPECT(line);
        if (json_integer_value(json_object_get(line, "rank")) == rank)
            return line;
        json_decref(line);
    }
    FAIL("the file %s has no line of rank %d", file, rank);
}

long calls_in(const json_t *line, const char *key, const char *name)
{
    return (long)json_integer_value(json_object_get(json_object_get(line, key), name));
}

static const char *text_of(const json_t *value)
{
    char *dumped = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);
    const char *text = scratch_text("%s", dumped);

    free(dumped);
    return text;
}

void expect_statistics(int ranks, const char *served, const char *passed_on)
{
    for (int rank = 0; rank < ranks; rank++) {
        json_t *line = line_of("stats", rank);

        EXPECT_TEXT(text_of(json_object_get(line, "served")), served);
        EXPECT_TEXT(text_of(json_object_get(line, "passed_on")), passed_on);
        json_decref(line);
    }
}
