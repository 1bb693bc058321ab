/* The file that `tutti tune` writes. A job reads only one config file, so this one begins with the
 * text of the file that the tuning job had, and the tuned part follows between two marks. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tutti/explain.h>
#include <tutti/inspect.h>

#include "../flags.h"
#include "../whole_file.h"
#include "tune.h"

#define BEGIN_MARK "# Begin of tutti tune"
#define END_MARK "# End of tutti tune"

/* They say who a rank is and where its files are, and nothing of its speed. */
static const char unrecorded[] = " rank size root token launcher host_id config_file trace_dir "
                                 "token_file trust_network job tuned_layout tuned_choices ";

static void print_comment(FILE *out, const char *label, const char *text)
{
    fprintf(out, "# %s", label);
    for (; *text; text++)
        fputc(iscntrl((unsigned char)*text) ? ' ' : *text, out);
    fputc('\n', out);
}

/* ---- What the job had ---- */

typedef struct {
    FILE *environment;
    char config_file[PATH_MAX];
    bool file_has_tuning;
} inspection_t;

static void inspect_setting(const tutti_setting_info_t *setting, void *context)
{
    inspection_t *inspection = context;
    bool from_environment = strcmp(setting->origin, "the environment") == 0;
    char word[RULE_MAX];

    if (!setting->value)
        return;
    if (strcmp(setting->key, "config_file") == 0)
        snprintf(inspection->config_file, PATH_MAX, "%s", setting->value);
    if (strncmp(setting->key, "tuned_", strlen("tuned_")) == 0 && !from_environment)
        inspection->file_has_tuning = true;
    snprintf(word, sizeof word, " %s ", setting->key);
    if (from_environment && !strstr(unrecorded, word)) {
        snprintf(word, sizeof word, "Environment: %s=", setting->variable);
        print_comment(inspection->environment, word, setting->value);
    }
}

/* The library has read it already, so it is a small file with no NUL. It may hold the job's
 * token, so its copy is no more open to others than it is. */
static bool read_config(const char *path, char **text)
{
    FILE *in = fopen(path, "re");
    struct stat file = {0};

    *text = NULL;
    if (in && fstat(fileno(in), &file) == 0) {
        umask(umask(0) | (~file.st_mode & (S_IROTH | S_IRGRP)));
        *text = calloc(file.st_size + 1, 1);
    }

    bool read = (*text && fread(*text, 1, file.st_size, in) == (size_t)file.st_size) ||
                complain("cannot read \"%s\": %s", path, strerror(errno));

    if (in)
        fclose(in);
    return read;
}

static bool cut_tuned_part(char *text)
{
    char *begin = strcasestr(text, BEGIN_MARK), *end = begin ? strcasestr(begin, END_MARK) : NULL;

    if (!end)
        return false;
    end += strcspn(end, "\r\n");
    end += strspn(end, "\r\n");
    memmove(begin, end, strlen(end) + 1);
    return true;
}

bool job_config_read(job_config_t *job_config)
{
    size_t length;
    inspection_t inspection = {.environment = open_memstream(&job_config->environment, &length)};

    if (!inspection.environment)
        return complain("%s", strerror(errno));

    tutti_status_t status = tutti_inspect(NULL, NULL, inspect_setting, &inspection);

    fclose(inspection.environment);
    if (status != TUTTI_OK)
        return complain("%s", tutti_last_error());
    if (!inspection.config_file[0])
        return true;
    return read_config(inspection.config_file, &job_config->config_text) &&
           (cut_tuned_part(job_config->config_text) || !inspection.file_has_tuning ||
            complain("\"%s\" has tuned settings without the lines \"" BEGIN_MARK
                     "\" and \"" END_MARK "\" around them; remove those settings first",
                     inspection.config_file));
}

/* ---- The file ---- */

static void print_processor(FILE *out)
{
    FILE *in = fopen("/proc/cpuinfo", "re");
    char line[RULE_MAX], name[RULE_MAX];

    if (!in)
        return;
    while (fgets(line, sizeof line, in))
        if (sscanf(line, "model name : %159[^\n]", name) == 1) {
            print_comment(out, "Processor of rank 0: ", name);
            break;
        }
    fclose(in);
}

static void print_origin(FILE *out, tutti_memory_t memory, const job_config_t *job_config)
{
    time_t now = time(NULL);
    char date[SIZE_TEXT_MAX];

    strftime(date, sizeof date, "%F %R UTC", gmtime_r(&now, &(struct tm){0}));
    fprintf(out, "# Tuned on %s by Tutti %s, in %s memory.\n", date, tutti_version(),
            tutti_memory_name(memory));
    print_processor(out);
    fputs(job_config->environment ?: "", out);
}

typedef struct {
    const job_config_t *job_config;
    const cells_t *cells;
    tutti_memory_t memory;
} content_t;

static bool print_file(FILE *out, const void *context)
{
    const content_t *content = context;
    const char *own = content->job_config->config_text ?: "", *separator = "";
    char rule[RULE_MAX];

    fprintf(out, "%s%s", own, *own && own[strlen(own) - 1] != '\n' ? "\n" : "");
    fputs(BEGIN_MARK ". Its next run replaces this part, so put your own settings outside.\n", out);
    print_origin(out, content->memory, content->job_config);
    fprintf(out, "tuned_layout = \"%s\";\ntuned_choices = [", tutti_team_layout(tutti_world()));
    for (int next = 0; cells_next_rule(content->cells, &next, rule); separator = ",")
        fprintf(out, "%s\n    \"%s\"", separator, rule);
    return fputs("\n];\n" END_MARK ".\n", out) != EOF;
}

bool tuned_file_write(const tune_options_t *options, const job_config_t *job_config,
                      const cells_t *cells)
{
    return whole_file_write(options->file, options->overwrite, print_file,
                            &(content_t){job_config, cells, options->memory});
}
