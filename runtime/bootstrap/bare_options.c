/* Reads the few settings that lead to rank 0. */
#include "bootstrap/bare_options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/spelling.h>

#include "bootstrap/rendezvous.h"
#include "settings/port_range.h"
#include "settings/spelling.h"

static bool copy_value(const char *value, char *text, size_t room)
{
    size_t length = strlen(value);

    value = spelling_trim(value, &length);
    snprintf(text, room, "%.*s", (int)length, value);
    return length > 0;
}

/* The environment wins, and after it the list's last entry. */
static const char *read_text(const char *const *settings, const char *variable, char *text,
                             size_t room)
{
    const char *listed = "";

    for (; settings && *settings; settings++) {
        size_t length = strcspn(*settings, "=");
        const char *value = *settings + length, *key = spelling_trim(*settings, &length);

        if (*value && (spelled_as(key, length, variable) ||
                       spelled_as(key, length, variable + strlen("TUTTI_"))))
            listed = value + 1;
    }
    return copy_value(getenv(variable) ?: "", text, room) || copy_value(listed, text, room) ? text
                                                                                            : NULL;
}

#define READ(variable, text) read_text(settings, variable, text, sizeof(text))

static int read_number(const char *const *settings, const char *variable)
{
    char text[32];

    return READ(variable, text) ? (int)strtol(text, NULL, 10) : -1;
}

void bare_options_read(const char *const *settings, bare_options_t *bare)
{
    join_options_t *options = &bare->options;
    char text[PATH_MAX];

    *options = (join_options_t){.rank = read_number(settings, "TUTTI_RANK"),
                                .size = read_number(settings, "TUTTI_SIZE"),
                                .root = READ("TUTTI_ROOT", bare->root),
                                .launcher = READ("TUTTI_LAUNCHER", bare->launcher),
                                .iface = READ("TUTTI_IFACE", bare->iface),
                                .host_id = READ("TUTTI_HOST_ID", bare->host_id),
                                .job = READ("TUTTI_JOB", bare->job),
                                .key.token = READ("TUTTI_TOKEN", bare->token),
                                .deadline = deadline_after(4 * LOCAL_FAILURE_LINGER)};
    options->ports = port_range_of(READ("TUTTI_PORT_RANGE", text));
    options->key.trust_network = READ("TUTTI_TRUST_NETWORK", text) && spelling_truth(text) == 1;
    if (READ("TUTTI_TOKEN_FILE", text) &&
        tutti_path_expand(text, bare->token_file, sizeof bare->token_file) == TUTTI_OK)
        options->key.token_file = bare->token_file;
}
