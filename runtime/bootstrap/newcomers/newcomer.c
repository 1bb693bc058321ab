/* A newcomer's link to rank 0, which is a tree of one peer. */
#include "bootstrap/newcomers/newcomer.h"

#include <stdio.h>

#include "bootstrap/id.h"

/* Rank 0 knows the first cause of a failure, and says it as soon as the members agree. */
#define CAUSE_WAIT (2 * SECOND)

static tutti_status_t say_hello(tree_t *link, const rendezvous_t *rendezvous, const char *settings)
{
    hello_t hello = rendezvous_hello(rendezvous);
    size_t bytes = sizeof hello + strlen(settings) + 1;
    char *body = malloc(bytes);

    if (!body)
        return out_of_memory();
    memcpy(mempcpy(body, &hello, sizeof hello), settings, bytes - sizeof hello);
    tree_send(link, link->peers[0], (tree_message_t)NEWCOMER_HELLO, body, bytes);
    free(body);
    return TUTTI_OK;
}

/* TUTTI_IN_PROGRESS: the deadline came first. */
static tutti_status_t expect(tree_t *link, int type, void *body, size_t bytes, int64_t deadline)
{
    link->deadline = deadline;
    for (tree_peer_t *from; tutti_now() < deadline;) {
        TRY(tree_receive(link, NULL, &from));
        if (from)
            return tree_read(from, (tree_message_t)type, body, bytes);
    }
    return TUTTI_IN_PROGRESS;
}

static tutti_status_t wait_at_id(const join_options_t *options, const tutti_id_t *id,
                                 const char *settings, tree_t *link, ticket_t *ticket)
{
    rendezvous_t rendezvous = id_rendezvous(options, id);
    credentials_t credentials;
    stream_t stream;

    rendezvous.rank = NEWCOMER;
    TRY(id_aim(id, &rendezvous));
    TRY(credentials_open(&credentials, &rendezvous.key, &rendezvous.scope, false));
    rendezvous.auth = credentials.auth;
    TRY(tree_reserve_peer(link));
    TRY(rendezvous_reach_root(&rendezvous, &stream));
    stream_keep_alive(&stream, options->link_timeout);
    tree_add_peer(link, stream, 0);
    TRY(say_hello(link, &rendezvous, settings));

    tutti_status_t status =
        expect(link, NEWCOMER_TICKET, ticket, sizeof *ticket, options->deadline);
    if (status == TUTTI_IN_PROGRESS)
        return tutti_fail(TUTTI_ERR_TIMEOUT,
                          "timed out while joining: rank 0 knows of this newcomer, but its %s has "
                          "not grown; have it do so, or raise TUTTI_TIMEOUT",
                          process_term("team"));
    if (status == TUTTI_ERR_PEER_LOST && !link->told)
        return tutti_fail(status, "rank 0 died or gave up the id while this newcomer waited; see "
                                  "its output, and join at the id of the next rank 0");
    TRY(status);
    ticket->name[sizeof ticket->name - 1] = '\0';
    return check_membership(TUTTI_ERR_MISMATCH, "the newcomer's rank", ticket->rank,
                            "the size that rank 0 gave", ticket->size);
}

tutti_status_t newcomer_await_ticket(const join_options_t *options, const tutti_id_t *id,
                                     const char *settings, tree_t **link, ticket_t *ticket)
{
    TRY(tutti_id_check(id));
    if (!(*link = tree_create(NEWCOMER, 0, options->deadline)))
        return out_of_memory();

    tutti_status_t status = wait_at_id(options, id, settings, *link, ticket);
    if (status != TUTTI_OK)
        tree_destroy(*link);
    return status;
}

tutti_status_t newcomer_await_commit(tree_t *link, tutti_status_t status, int64_t deadline)
{
    char own[ERROR_TEXT_MAX] = "";

    if (status != TUTTI_OK) {
        snprintf(own, sizeof own, "%s", tutti_last_error());
        deadline = deadline_after(CAUSE_WAIT);
        send_failure(&link->peers[0]->link, status, deadline);
    }

    tutti_status_t outcome = expect(link, NEWCOMER_COMMIT, NULL, 0, deadline);
    if (status != TUTTI_OK && !link->told)
        outcome = tutti_fail(status, "%s", own);
    else if (outcome == TUTTI_IN_PROGRESS)
        outcome = tutti_fail(TUTTI_ERR_TIMEOUT, "timed out while joining: rank 0 has not said "
                                                "whether the members take this newcomer");
    tree_destroy(link);
    return outcome;
}
