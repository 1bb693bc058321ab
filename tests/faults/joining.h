/* Ways to join: through the bootstrap alone, or with variables that differ between ranks. */
#pragma once

#include <unistd.h>

#include "bootstrap/rendezvous.h"
#include "harness/harness.h"
#include "net/socket.h"

#define PATIENT (40 * SECOND)

static inline join_options_t options_for(int rank, int size)
{
    return (join_options_t){.rank = rank,
                            .size = size,
                            .root = getenv("TUTTI_ROOT"),
                            .deadline = deadline_after(PATIENT)};
}

static inline tutti_status_t try_joining(join_options_t options)
{
    exchange_t *exchange;
    tutti_status_t status = exchange_from_launcher(&options, &exchange);

    if (status == TUTTI_OK)
        exchange->close(exchange);
    return status;
}

static inline exchange_t *join(join_options_t options)
{
    exchange_t *exchange;

    EXPECT_OK(exchange_from_launcher(&options, &exchange));
    return exchange;
}

static inline void use_and_close(exchange_t *exchange, size_t bytes)
{
    size_t total = bytes * (size_t)exchange->size;
    unsigned char *wanted = scratch_memory(total + 1), *all = scratch_memory(total + 1);

    for (size_t i = 0; i < total; i++)
        wanted[i] = (unsigned char)(i % 251);
    EXPECT_OK(exchange->allgather(exchange, wanted + bytes * (size_t)exchange->rank, all, bytes,
                                  deadline_after(PATIENT)));
    EXPECT(memcmp(all, wanted, total) == 0);
    exchange->close(exchange);
}

/* A bound socket that does not listen keeps a port from others, but not from a root. */
static inline int reserve_port(const char *host, const char **variable)
{
    address_list_t list;
    struct sockaddr_storage system;

    EXPECT_OK(address_resolve(host, ROOT_ROLE, &list));
    socklen_t length = address_to_system(&list.items[0], &system);
    int fd = socket(system.ss_family, SOCK_STREAM, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&system, length) != 0)
        test_skip("this host has no address %s", host);
    address_t bound = socket_address(fd);

    *variable = scratch_text("TUTTI_ROOT=%s", address_text(&bound).text);
    return fd;
}

static inline void run_on_port(const char *host, int size, rank_fn body)
{
    const char *root;
    int fd = reserve_port(host, &root);
    address_t address = socket_address(fd);

    run_ranks(size, body, &address, .environment = STRINGS(root));
    close(fd);
}

/* Words that set or unset a variable. A value may end in $R for `rank`, or in $P for the port that
 * TUTTI_ROOT had at first. */
static inline void apply_variables(const char *words, int rank)
{
    static const char *port;

    if (!port)
        port = scratch_text("%s", (strrchr(getenv("TUTTI_ROOT") ?: "", ':') ?: ":") + 1);
    for (char *rest = scratch_text("%s", words ?: ""), *word; (word = strsep(&rest, " "));) {
        const char *name = strsep(&word, "="), *value = strsep(&word, "$");

        if (!value)
            unsetenv(name);
        else
            setenv(name,
                   scratch_text("%s%s", value,
                                !word          ? ""
                                : *word == 'P' ? port
                                               : scratch_text("%d", rank)),
                   1);
    }
}

/* Two ranks make a team, in the scratch folder. Rank 1 first tries each wrong set of variables. */
typedef struct {
    const char *common, *root;
    struct {
        const char *variables, *error;
    } wrong[4];
} meeting_t;

static inline void try_wrong_variables(const char *variables, const char *error)
{
    size_t count = 0;

    while (environ[count])
        count++;
    char **right =
        memcpy(scratch_memory((count + 1) * sizeof *right), environ, count * sizeof *right);

    apply_variables(variables, 1);
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG, error);
    environ = right;
}

static inline void meet(int rank, int size, void *argument)
{
    const meeting_t *meeting = argument;
    int sum = 1;

    EXPECT_EQUAL(chdir(scratch_directory()), 0);
    apply_variables(meeting->common, rank);
    if (rank == 0)
        apply_variables(meeting->root, rank);
    for (size_t i = 0; rank == 1 && i < COUNT_OF(meeting->wrong) && meeting->wrong[i].error; i++)
        try_wrong_variables(meeting->wrong[i].variables, meeting->wrong[i].error);
    EXPECT_OK(tutti_init(NULL));
    EXPECT_OK(tutti_allreduce(tutti_world(), &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM));
    EXPECT_EQUAL(sum, size);
    EXPECT_OK(tutti_finalize());
}
