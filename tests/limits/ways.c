/* Stands in for launchers, and for a caller's allgather. */
#include "ways.h"

#include <pthread.h>
#include <unistd.h>

#include "net/handshake.h"
#include "net/socket.h"

const char *const way_names[WAYS] = {"name", "port", "derived_port", "id", "callback", "pmi"};

static entrance_t *own_entrance;
static int own_rank;

static void meet(void)
{
    int size = own_entrance->size;
    int everyone = (atomic_fetch_add(&own_entrance->arrivals, 1) / size + 1) * size;

    while (own_entrance->arrivals < everyone)
        usleep(50);
}

static int gather_in_memory(const void *mine, void *all, size_t bytes, void *context)
{
    entrance_t *entrance = context;

    EXPECT(bytes * (size_t)entrance->size <= sizeof entrance->gathered);
    memcpy(entrance->gathered + bytes * (size_t)own_rank, mine, bytes);
    meet();
    memcpy(all, entrance->gathered, bytes * (size_t)entrance->size);
    meet();
    return 0;
}

static void answer_pmi(const char *line, char *answer, size_t bytes)
{
    static const char *const answers[][2] = {
        {"cmd=init", "response_to_init"}, {"cmd=get_my_kvsname", "my_kvsname kvsname=job"},
        {"cmd=put", "put_result"},        {"cmd=barrier_in", "barrier_out"},
        {"cmd=get ", "get_result"},       {"cmd=finalize", "finalize_ack"}};
    size_t i = 0;

    while (strncmp(line, answers[i][0], strlen(answers[i][0])) != 0)
        EXPECT(++i < sizeof answers / sizeof *answers);
    sscanf(line, "cmd=put %*s %*s value=%255s", own_entrance->value);
    if (strstr(line, "barrier_in"))
        meet();
    snprintf(answer, bytes, "cmd=%s value=%s\n", answers[i][1],
             strstr(line, "cmd=get ") ? own_entrance->value : "none");
}

static void *serve_pmi(void *fd)
{
    char line[1024], answer[1024];

    for (ssize_t got; (got = recv(*(int *)fd, line, sizeof line - 1, 0)) > 0;) {
        line[got] = '\0';
        answer_pmi(line, answer, sizeof answer);
        send(*(int *)fd, answer, strlen(answer), 0);
    }
    return NULL;
}

static void set_number(const char *name, int value)
{
    setenv(name, scratch_text("%d", value), 1);
}

static void become_pmi_rank(int rank, int size)
{
    static int pair[2];
    pthread_t server;

    EXPECT_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    EXPECT_EQUAL(pthread_create(&server, NULL, serve_pmi, &pair[0]), 0);
    pthread_detach(server);
    set_number("PMI_FD", pair[1]);
    set_number("PMI_RANK", rank);
    set_number("PMI_SIZE", size);
}

/* A bound socket that does not listen keeps a port from others, but not from a root. */
int entrance_open(entrance_t *entrance, way_t way, int size)
{
    address_t address = {.kind = ADDRESS_IPV4, .bytes = {127, 0, 0, 1}};
    struct sockaddr_storage system;
    socklen_t length = address_to_system(&address, &system);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    EXPECT_EQUAL(bind(fd, (struct sockaddr *)&system, length), 0);
    entrance->way = way;
    entrance->size = size;
    entrance->port = socket_address(fd).port;
    return fd;
}

void entrance_prepare(entrance_t *entrance, int rank)
{
    own_entrance = entrance;
    own_rank = rank;
    setenv("TUTTI_IFACE", "lo", 1);
    /* Across hosts, a rank that has no room for OpenSSL cannot tell anybody. */
    if (getenv("TUTTI_HOST_ID"))
        EXPECT_OK(handshake_prepare());
    if (entrance->way == BY_PORT)
        setenv("TUTTI_ROOT", scratch_text("%s:%d", entrance->host, entrance->port), 1);
    if (entrance->way <= BY_PORT)
        return;
    for (const char *const *name = STRINGS("TUTTI_ROOT", "TUTTI_RANK", "TUTTI_SIZE"); *name; name++)
        unsetenv(*name);
    if (entrance->way == BY_DERIVED_PORT) {
        setenv("MASTER_ADDR", entrance->host, 1);
        set_number("MASTER_PORT", entrance->port);
        set_number("RANK", rank);
        set_number("WORLD_SIZE", entrance->size);
    } else if (entrance->way == BY_PMI) {
        become_pmi_rank(rank, entrance->size);
    } else if (entrance->way == BY_ID && rank == 0) {
        EXPECT_OK(tutti_id_create(&entrance->id));
    }
}

tutti_status_t entrance_join(entrance_t *entrance, int rank, tutti_team_t **team)
{
    if (entrance->way == BY_ID)
        return tutti_team_create(NULL, &entrance->id, rank, entrance->size, team);
    if (entrance->way == BY_CALLBACK)
        return tutti_team_create_with(NULL, gather_in_memory, entrance, rank, entrance->size, team);

    tutti_status_t status = tutti_init(NULL);
    *team = tutti_world();
    return status;
}
