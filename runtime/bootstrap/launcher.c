/* Finds out what started this process, and joins its job. */
#include <netdb.h>
#include <string.h>

#include "bootstrap/meeting.h"

static tutti_status_t parse_root(const char *root, meeting_t *meeting)
{
    char host[NI_MAXHOST];
    int port;

    if (root[0] == '@' && root[1] && strlen(root + 1) <= ADDRESS_NAME_MAX) {
        meeting->addresses = (address_list_t){{address_unix(root + 1)}, 1};
        return TUTTI_OK;
    }
    if (root[0] == '@' || !address_split(root, host, sizeof host, &port))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "TUTTI_ROOT is \"%.200s\", but must be host:port or [IPv6]:port with a "
                          "port from 1 to 65535, or @name with up to %d characters",
                          root, ADDRESS_NAME_MAX);
    if (address_resolve(host, port, &meeting->addresses, &meeting->anywhere) != TUTTI_OK)
        return tutti_fail(TUTTI_ERR_CONFIG, "TUTTI_ROOT=%s: %s", root, tutti_last_error());
    return TUTTI_OK;
}

static tutti_status_t join_by_hand(const join_options_t *options, exchange_t **exchange)
{
    meeting_t meeting = {.options = options,
                         .rank = options->rank,
                         .size = options->size,
                         .kind = ROOT_NAMED,
                         .secret = secret_from_text(options->token, NULL),
                         .launcher = options->launcher};
    const char *unset = options->rank < 0                     ? "TUTTI_RANK"
                        : options->size < 0                   ? "TUTTI_SIZE"
                        : !options->root && options->size > 1 ? "TUTTI_ROOT"
                                                              : NULL;

    if (unset)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "%s is not set; a job without a launcher needs all of TUTTI_RANK, "
                          "TUTTI_SIZE and TUTTI_ROOT (rank 0's host:port)",
                          unset);
    tutti_status_t status =
        check_membership(TUTTI_ERR_CONFIG, "TUTTI_RANK", meeting.rank, "TUTTI_SIZE", meeting.size);

    if (status == TUTTI_OK && options->root)
        status = parse_root(options->root, &meeting);
    return status == TUTTI_OK ? meeting_attend(&meeting, exchange) : status;
}

bool launcher_says_one_host(const join_options_t *options)
{
    return options->launcher != NULL;
}

tutti_status_t exchange_from_launcher(const join_options_t *options, exchange_t **exchange)
{
    if (options->rank >= 0 || options->size >= 0 || options->root)
        return join_by_hand(options, exchange);
    return exchange_alone(exchange);
}
