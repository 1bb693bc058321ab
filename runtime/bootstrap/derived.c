/* Derives the root of a launcher's job: a Unix socket on one host, and else one of a few ports. */
#include "bootstrap/derived.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/report.h"

#define BLANKS " \t\r\n"

/* Below the ports that the kernel and Kubernetes hand out, and those that frameworks default to. */
enum { FIRST_PORT = 20000, PORT_COUNT = 7000, PORTS_TRIED = 4 };

static void derive_ports(uint64_t job_hash, port_range_t range, int reserved_port,
                         rendezvous_t *rendezvous)
{
    int count = MIN(range.last - range.first + 1, ROOT_PORTS_IN_RANGE);

    for (int i = 0; i < (range.first > 0 ? count : PORTS_TRIED); i++) {
        int port =
            range.first > 0
                ? range.last - (int)((job_hash % (unsigned)count + (unsigned)i) % (unsigned)count)
                : FIRST_PORT + (int)(hash_mix(job_hash, (uint64_t)i) % PORT_COUNT);

        if (port != reserved_port || (range.first > 0 && count == 1))
            rendezvous->ports[rendezvous->port_count++] = port;
    }
}

static rendezvous_t rendezvous_of(const job_member_t *member)
{
    return (rendezvous_t){.options = member->options,
                          .rank = member->rank,
                          .size = member->size,
                          .kind = ROOT_DERIVED,
                          .hint =
                              "if the launcher's address does not lead to rank 0, set TUTTI_ROOT "
                              "to its host:port, or under Slurm use --mpi=pmix",
                          .failure = member->failure};
}

/* Rank 0 is on a host, or has candidates. With neither, all ranks are on this host. The job's name
 * has no part in the ports, so that a rank with another name is told so. */
static tutti_status_t join_at(rendezvous_t *rendezvous, const char *place, port_range_t range,
                              int reserved_port, exchange_t **exchange)
{
    const char *job = rendezvous->scope.job;
    char name[ADDRESS_NAME_MAX];

    key_scope_name(&rendezvous->scope, place, rendezvous->name ? rendezvous->name->text : NULL);
    if (rendezvous->host || rendezvous->candidates.count > 0) {
        derive_ports(hash_bytes(0, place, strlen(place)), range, reserved_port, rendezvous);
    } else {
        snprintf(name, sizeof name, "tutti-%016" PRIx64, hash_bytes(0, job, strlen(job)));
        rendezvous->kind = ROOT_NAMED;
        rendezvous->addresses = (address_list_t){{address_unix(name)}, 1};
    }
    return rendezvous_run(rendezvous, exchange);
}

tutti_status_t join_derived(const job_member_t *member, const char *host, const char *job,
                            int reserved_port, exchange_t **exchange)
{
    rendezvous_t rendezvous = rendezvous_of(member);

    rendezvous.host = member->one_host ? NULL : host;
    rendezvous.key = member->options->key;
    rendezvous.name = &member->name;
    return join_at(&rendezvous, job, member->options->ports, reserved_port, exchange);
}

/* Where rank 0 will listen. A launcher may pass TUTTI_PORT_RANGE on to its own host alone. */
typedef union {
    unsigned char bytes[sizeof(candidates_t) + sizeof(port_range_t)];
    struct {
        candidates_t candidates; /* none on one host */
        port_range_t ports;
    };
} root_place_t;

/* "TOKEN,JOB,PLACE", in hex. A user who names an
 * interface or a host id may have put the ranks of one machine in several network namespaces. */
static tutti_status_t write_entry(const job_member_t *member, char *entry)
{
    const join_options_t *options = member->options;
    bool local = member->one_host && !options->iface && !options->host_id;
    root_place_t place = {0};
    secret_t random[2];
    uint64_t words[4];

    TRY(secret_create(&random[0]));
    TRY(secret_create(&random[1]));
    if (!local)
        TRY(candidates_of_host(options->iface, NULL, &place.candidates));
    place.ports = options->ports;
    memcpy(words, random, sizeof words);
    entry += sprintf(entry, "%016" PRIx64 "%016" PRIx64 ",%016" PRIx64 ",", words[0], words[1],
                     words[2]);
    for (size_t i = 0; i < sizeof place; i++)
        entry += sprintf(entry, "%02x", place.bytes[i]);
    return TUTTI_OK;
}

static bool read_place(const char *hex, root_place_t *place)
{
    if (strspn(hex, "0123456789abcdef") != 2 * sizeof *place)
        return false;
    for (size_t i = 0; i < sizeof *place; i++)
        place->bytes[i] = (unsigned char)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    return place->ports.first >= 0 && place->ports.first <= place->ports.last &&
           place->ports.last <= UINT16_MAX;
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
    char entry[STORE_TEXT_MAX] = "", token[33], job[17], root[STORE_TEXT_MAX];
    rendezvous_t rendezvous = rendezvous_of(member);
    root_place_t place;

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
    if (sscanf(kept, "%32[^,],%16[^,],%200s", token, job, root) != 3 || !read_place(root, &place))
        return tutti_fail(TUTTI_ERR_SYSTEM, "the launcher gave rank %d a damaged address of rank 0",
                          member->rank);
    rendezvous.key.token = token;
    rendezvous.candidates = place.candidates;
    return join_at(&rendezvous, job, place.ports, 0, exchange);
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
