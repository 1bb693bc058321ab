/* Derives the root of a launcher's job: a Unix socket on one host, and else one of a few ports. */
#include "bootstrap/derived.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/report.h"

#define BLANKS " \t\r\n"

/* Below the ports that the kernel and Kubernetes hand out, and those that frameworks default to. */
enum { FIRST_PORT = 20000, PORT_COUNT = 7000 };

static void derive_ports(uint64_t job_hash, int reserved_port, rendezvous_t *rendezvous)
{
    for (int i = 0; i < ROOT_PORTS_MAX; i++) {
        int port = FIRST_PORT + (int)(hash_mix(job_hash, (uint64_t)i) % PORT_COUNT);

        rendezvous->ports[rendezvous->port_count++] = port + (port == reserved_port);
    }
}

static tutti_status_t join_at(const job_member_t *member, const char *host, const char *job,
                              const char *token, int reserved_port, exchange_t **exchange)
{
    rendezvous_t rendezvous = {.options = member->options,
                               .rank = member->rank,
                               .size = member->size,
                               .kind = ROOT_DERIVED,
                               .host = host,
                               .hint = "the launcher gave that name, so set TUTTI_ROOT to rank 0's "
                                       "host:port, or under Slurm use --mpi=pmix",
                               .auth = auth_by_secret(secret_from_text(token, job)),
                               .guessable = !token,
                               .failure = member->failure};
    uint64_t job_hash = hash_bytes(0, job, strlen(job));

    if (host) {
        derive_ports(job_hash, reserved_port, &rendezvous);
    } else {
        char name[ADDRESS_NAME_MAX];

        snprintf(name, sizeof name, "tutti-%016" PRIx64, job_hash);
        rendezvous.kind = ROOT_NAMED;
        rendezvous.addresses = (address_list_t){{address_unix(name)}, 1};
    }
    return rendezvous_run(&rendezvous, exchange);
}

tutti_status_t join_derived(const job_member_t *member, const char *host, const char *job,
                            int reserved_port, exchange_t **exchange)
{
    return join_at(member, member->one_host ? NULL : host, job, member->options->token,
                   reserved_port, exchange);
}

/* "TOKEN,JOB,ADDRESS:1", or "TOKEN,JOB,-" on one host. A user who names an interface or a host id
 * may have put the ranks of one machine in several network namespaces. */
static tutti_status_t write_entry(const job_member_t *member, char *entry)
{
    const join_options_t *options = member->options;
    bool local = member->one_host && !options->iface && !options->host_id;
    address_t address = {0};
    secret_t random[2];
    uint64_t words[4];

    TRY(secret_create(&random[0]));
    TRY(secret_create(&random[1]));
    if (!local)
        TRY(address_of_host(options->iface, &address));
    memcpy(words, random, sizeof words);
    address.port = 1;
    snprintf(entry, STORE_TEXT_MAX, "%016" PRIx64 "%016" PRIx64 ",%016" PRIx64 ",%s", words[0],
             words[1], words[2], local ? "-" : address_text(&address).text);
    return TUTTI_OK;
}

/* In an entry's place: "STATUS,TEXT", with tildes for what a store may not hold. */
static void write_failure(tutti_status_t status, char *entry)
{
    snprintf(entry, STORE_TEXT_MAX, "%d,%s", status, tutti_last_error());
    for (char *at = entry; (at = strpbrk(at, " =;\n"));)
        *at = '~';
}

static tutti_status_t read_failure(char *entry)
{
    char *text;
    long status = strtol(entry, &text, 10);

    for (char *at = text; (at = strchr(at, '~'));)
        *at = ' ';
    tutti_set_error("%s", text + (*text == ','));
    return blame_self(0, status < 0 ? status : TUTTI_ERR_SYSTEM);
}

tutti_status_t join_by_store(const job_member_t *member, store_share_fn share,
                             exchange_t **exchange)
{
    static char kept[STORE_TEXT_MAX]; /* for later inits, which never run at the same time */
    char entry[STORE_TEXT_MAX] = "", token[33], job[17], root[80], host[sizeof root];
    int port;

    if (!kept[0]) {
        tutti_status_t own = member->rank == 0 ? write_entry(member, entry) : TUTTI_OK;

        if (own != TUTTI_OK)
            write_failure(own, entry);
        TRY(share(member->rank, entry, member->options->deadline));
        if (own != TUTTI_OK)
            return blame_self(0, own);
        if (entry[0] == '-')
            return read_failure(entry);
        memcpy(kept, entry, sizeof kept);
    }
    if (sscanf(kept, "%32[^,],%16[^,],%79s", token, job, root) != 3)
        return tutti_fail(TUTTI_ERR_SYSTEM, "the launcher gave rank %d a damaged address of rank 0",
                          member->rank);
    return join_at(member, address_split(root, host, sizeof host, &port) ? host : NULL, job, token,
                   0, exchange);
}

bool first_of_hostlist(const char *list, char *host, size_t host_bytes)
{
    size_t length = 0;

    list += strspn(list, BLANKS);
    while (strcspn(list, "," BLANKS) > 0) {
        bool range = *list == '[';
        const char *start = list + range;
        size_t part = range ? strspn(start, "0123456789") : strcspn(start, "[," BLANKS);
        const char *last = range ? strchr(start, ']') : start + part - 1;

        if (part == 0 || !last || length + part >= host_bytes)
            return false;
        memcpy(host + length, start, part);
        length += part;
        list = last + 1;
    }
    host[length] = '\0';
    return length > 0;
}
