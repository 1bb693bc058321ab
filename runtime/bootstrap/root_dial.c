/* How a joiner reaches rank 0, which may be late, at any of its addresses and ports. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/limits.h"
#include "base/report.h"
#include "bootstrap/root_socket.h"

/* How long a silent address or port may keep a joiner from trying the others again, at first. */
#define ATTEMPT (2 * SECOND)
#define PATIENCE (250 * MILLISECOND)
#define LOOK_UP_EVERY SECOND
/* A name that is not found may be a misspelling, silence a firewall, and another job this one under
 * another name, so those are told of sooner. */
#define EARLY_STALL (10 * SECOND)
#define NO_ROUTE_LIMIT SECOND
/* Two jobs may differ in their keys alone, and the second's rank 0 then takes another port. */
#define WRONG_KEY_GRACE SECOND

/* A listener whose queue is full is silent too, but any kernel's holds this many. */
enum { SURE_BACKLOG = 64 };

/* A joiner's attempts to reach rank 0. */
typedef struct {
    address_list_t found; /* empty until the host's name is found */
    int64_t start, looked_up_at;
    bool had_route, was_answered; /* ever */
    dial_text_t tried;            /* in the round whose error says the most */
    int error;
    job_difference_t difference; /* of that round */
    int64_t wrong_key_at;        /* the first time */
    address_list_t answered;     /* at the first port */
} dialing_t;

/* An eighth of the wait so far: prompt for a root that is just starting, cheap for a late one. */
static void back_off(int64_t start, int64_t deadline)
{
    int64_t pause = 100 * MICROSECOND + (tutti_now() - start) / 8;
    int64_t wake = deadline_after(pause < SECOND / 4 ? pause : SECOND / 4);

    sleep_until(wake < deadline ? wake : deadline);
}

bool rendezvous_dial(const rendezvous_t *rendezvous, dial_t *dial, stream_t *stream,
                     int64_t deadline, job_difference_t *difference)
{
    job_surroundings_t roots;

    difference->text[0] = '\0';
    if (!root_socket_dial(rendezvous, dial, stream, deadline))
        return false;
    if (!rendezvous->name)
        return true;
    if (stream_read_all(stream, &roots, sizeof roots, deadline)) {
        *difference = job_name_compare(&rendezvous->name->around, roots);
        if (!difference->text[0])
            return true;
        errno = ENXIO;
    }
    if (stream_has_broken(errno)) /* rank 0 gives up for it, and the next read says why */
        return true;
    dial->errors[dial->winner] = errno;
    stream_close(stream);
    return false;
}

typedef struct {
    char text[640];
} explanation_t;

/* What to add to the addresses that were tried: who else is there, and the cure. */
static explanation_t explain(const rendezvous_t *rendezvous, const dialing_t *dialing)
{
    holder_text_t holder = root_socket_holder(rendezvous, &dialing->found);
    const char *name = rendezvous->name ? rendezvous->name->text : rendezvous->options->job ?: "";
    explanation_t result = {""};

    if (holder.text[0])
        snprintf(result.text, sizeof result.text, ": %s; if that is rank 0, " USER_CURE,
                 holder.text);
    else if (dialing->difference.text[0])
        snprintf(result.text, sizeof result.text, ": %s; " JOB_CURE, dialing->difference.text);
    else if (dialing->error == ENXIO && (rendezvous->name || rendezvous->kind == ROOT_READY))
        snprintf(result.text, sizeof result.text, ": this rank's job %s%.200s; " JOB_CURE,
                 name[0] ? "is named " : "has no name", name);
    return result;
}

static tutti_status_t refuse_key(const rendezvous_t *rendezvous)
{
    return tutti_fail(TUTTI_ERR_CONFIG, "%s and rank 0 share no secret; %s",
                      joiner_name(rendezvous).text,
                      rendezvous->scope.nonce_is_secret ? ID_CURE : KEY_CURE);
}

/* Whoever knows the job's name is its rank 0, so trouble with the key is not to be waited out. */
static tutti_status_t judge_key(const rendezvous_t *rendezvous, dialing_t *dialing,
                                const dial_t *dial, bool ran_out)
{
    if (dial_met_error(dial, ENOKEY))
        return ran_out ? TUTTI_ERR_SYSTEM
                       : tutti_fail(TUTTI_ERR_CONFIG, "%s cannot join another host: %s",
                                    joiner_name(rendezvous).text, tutti_last_error());
    if (dial_met_error(dial, EREMOTEIO))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "%s and rank 0 share no secret, since rank 0 cannot get its key or "
                          "OpenSSL; see its output, and " KEY_CURE,
                          joiner_name(rendezvous).text);
    if (dial_met_error(dial, EKEYREJECTED) && rendezvous->kind != ROOT_DERIVED)
        return refuse_key(rendezvous);
    if (dial_met_error(dial, EKEYREJECTED) && dialing->wrong_key_at == 0)
        dialing->wrong_key_at = tutti_now();
    return TUTTI_OK;
}

/* Whether a failed round settles the matter. `earlier` is the errno of the one before. */
static tutti_status_t judge_dial(const rendezvous_t *rendezvous, const dialing_t *dialing,
                                 const dial_t *dial, int earlier)
{
    int error = dialing->error;
    /* Rank 0 may yet come to listen where a connection was refused. */
    bool is_foreign = stream_was_refused(error) && !dial_met_error(dial, ECONNREFUSED);

    if ((rendezvous->kind == ROOT_NAMED && is_foreign) ||
        (rendezvous->kind == ROOT_READY &&
         (error == EUSERS || (error == ENXIO && rendezvous->options->job))))
        return tutti_fail(TUTTI_ERR_CONFIG, "%s cannot join the root at %s%s",
                          joiner_name(rendezvous).text, dialing->tried.text,
                          explain(rendezvous, dialing).text);
    if (rendezvous->kind != ROOT_READY || !(stream_was_refused(error) || error == ECONNREFUSED))
        return TUTTI_OK;
    if (earlier == ECONNRESET)
        return tutti_fail(TUTTI_ERR_PEER_LOST, "rank 0 died or gave up before %s had joined",
                          joiner_name(rendezvous).text);
    return tutti_fail(TUTTI_ERR_INVALID,
                      "%s finds no rank 0 at %s: the id has already served a %s, or the "
                      "process that made it has exited; make a new id for each %s%s",
                      joiner_name(rendezvous).text, dial_text(dial).text, process_term("team"),
                      process_term("team"),
                      rendezvous->candidates.count > 0 ? ", or else " DIAL_HINT : "");
}

/* Returns the round's deadline. A connection that has been accepted is given up only where it may
 * be a stranger's, and rank 0 may come to another address or port. An address that was silent at
 * the first port is not waited for at the others. */
static int64_t prepare_round(const rendezvous_t *rendezvous, dialing_t *dialing, int port_index,
                             dial_t *dial)
{
    int64_t deadline = rendezvous->options->deadline, extra = (tutti_now() - dialing->start) / 4;
    int addresses = MAX(dialing->found.count, rendezvous->candidates.count);
    int64_t limit = deadline_within(rendezvous, ATTEMPT + extra + addresses * PATIENCE);

    rendezvous_init_dial(rendezvous, &dialing->found, port_index, dial);
    if (port_index > 0 && dialing->answered.count > 0) {
        for (int i = 0; i < dialing->answered.count; i++)
            dialing->answered.items[i].port = (uint16_t)rendezvous->ports[port_index];
        dial_init_list(dial, &dialing->answered, &rendezvous->auth, 0);
    }
    dial->connect_timeout = ATTEMPT + extra;
    if (rendezvous->rank == NEWCOMER) /* it may wait in rank 0's kernel for hours */
        dial->timeout = rendezvous->options->link_timeout;
    if (rendezvous->kind != ROOT_READY)
        dial->patience = PATIENCE + MIN(extra, SECOND);
    return rendezvous->port_count > 1 || dialing->found.count > 1 ? limit : deadline;
}

/* TUTTI_IN_PROGRESS: rank 0 is not there yet. */
static tutti_status_t dial_port(const rendezvous_t *rendezvous, dialing_t *dialing, int port_index,
                                stream_t *stream)
{
    unsigned shortages = shortage_count();
    job_difference_t difference;
    dial_t dial;
    int64_t deadline = prepare_round(rendezvous, dialing, port_index, &dial);

    if (rendezvous_dial(rendezvous, &dial, stream, deadline, &difference))
        return TUTTI_OK;

    int error = errno, earlier = dialing->error;
    if (tutti_is_shortage(error))
        return tutti_fail_errno(error, "cannot open a socket");
    TRY(judge_key(rendezvous, dialing, &dial, shortage_count() != shortages));
    dialing->had_route |= !dial_had_no_route(&dial);
    dialing->was_answered |= !dial_met_silence(&dial);
    if (port_index == 0)
        dialing->answered = dial_answered(&dial);
    /* A round that the deadline has cut short says little. */
    if (earlier != 0 && !stream_was_refused(error) &&
        (port_index > 0 || (rendezvous->port_count > 1 && stream_was_refused(earlier)) ||
         tutti_now() >= rendezvous->options->deadline))
        return TUTTI_IN_PROGRESS;
    dialing->error = error;
    dialing->tried = dial_text(&dial);
    dialing->difference = difference;
    return judge_dial(rendezvous, dialing, &dial, earlier) ?: TUTTI_IN_PROGRESS;
}

/* Addresses that rank 0 has published are of a host that is up, so waiting will not help. */
static bool is_out_of_reach(const rendezvous_t *rendezvous, const dialing_t *dialing)
{
    int64_t waited = tutti_now() - dialing->start;

    if (rendezvous->candidates.count == 0 || dialing->was_answered)
        return false;
    if (dialing->had_route && tutti_now() >= rendezvous->options->deadline)
        return false; /* rank 0's kernel may have held the connection all that time */
    if (!dialing->had_route)
        return waited >= NO_ROUTE_LIMIT;
    return rendezvous->size <= SURE_BACKLOG && waited >= rendezvous->options->link_timeout;
}

/* A pod's name comes late, and means another address once the pod has started again. */
static tutti_status_t look_up_again(const rendezvous_t *rendezvous, dialing_t *dialing)
{
    if (!rendezvous_has_name(rendezvous) || tutti_now() - dialing->looked_up_at < LOOK_UP_EVERY)
        return TUTTI_OK;
    tutti_status_t status = rendezvous_look_up(rendezvous, &dialing->found);

    dialing->looked_up_at = tutti_now();
    return status == TUTTI_ERR_CONFIG ? TUTTI_OK : status;
}

static bool knows_address(const rendezvous_t *rendezvous, const dialing_t *dialing)
{
    return dialing->found.count > 0 || rendezvous->candidates.count > 0;
}

/* A launcher's address for rank 0 may be another node's, or a Service's with no derived port. */
static explanation_t cure(const rendezvous_t *rendezvous, const dialing_t *dialing)
{
    bool is_derived = rendezvous->kind == ROOT_DERIVED && rendezvous->host;
    const char *check = "check that the address is that of rank 0's host, and that the firewall "
                        "passes the port and those of TUTTI_PORT_RANGE";
    explanation_t result;

    if (dialing->was_answered)
        check = is_derived ? "check that rank 0 has started and has the same TUTTI_PORT_RANGE, or "
                             "raise TUTTI_TIMEOUT"
                           : "check that rank 0 has started and that the address is its host's, or "
                             "raise TUTTI_TIMEOUT";
    else if (rendezvous->rank == NEWCOMER)
        check = "the members have not asked for newcomers at this id yet, or else " DIAL_HINT;
    else if (rendezvous->candidates.count > 0)
        check = DIAL_HINT;
    snprintf(result.text, sizeof result.text, "%s%s%s", check, is_derived ? "; " : "",
             is_derived ? rendezvous->hint : "");
    return result;
}

static int64_t stall_of(const dialing_t *dialing)
{
    return dialing->was_answered && !stream_was_refused(dialing->error) ? JOIN_STALL : EARLY_STALL;
}

/* While no address is known, the thread's error is that of the last lookup. */
static void warn_of_root(const rendezvous_t *rendezvous, const dialing_t *dialing)
{
    if (!knows_address(rendezvous, dialing))
        tutti_log(TUTTI_LOG_WARN, "%s still %s; %s", joiner_name(rendezvous).text,
                  tutti_last_error(), rendezvous->hint);
    else
        tutti_log(TUTTI_LOG_WARN, "%s is still trying to reach rank 0 at %s%s; %s",
                  joiner_name(rendezvous).text, dialing->tried.text,
                  explain(rendezvous, dialing).text, cure(rendezvous, dialing).text);
}

tutti_status_t rendezvous_reach_root(const rendezvous_t *rendezvous, stream_t *stream)
{
    int64_t start = tutti_now(), deadline = rendezvous->options->deadline;
    dialing_t dialing = {rendezvous->addresses, start, .looked_up_at = start};
    bool warned = false;

    for (int port = 0;; port = (port + 1) % MAX(rendezvous->port_count, 1)) {
        TRY(look_up_again(rendezvous, &dialing));
        tutti_status_t status = knows_address(rendezvous, &dialing)
                                    ? dial_port(rendezvous, &dialing, port, stream)
                                    : TUTTI_IN_PROGRESS;

        if (status != TUTTI_IN_PROGRESS)
            return status;
        if (is_out_of_reach(rendezvous, &dialing))
            return tutti_fail(TUTTI_ERR_PEER_LOST, "%s cannot reach rank 0 at %s; " DIAL_HINT,
                              joiner_name(rendezvous).text, dialing.tried.text);
        if (port + 1 < rendezvous->port_count && tutti_now() < deadline)
            continue;
        if (dialing.wrong_key_at && tutti_now() - dialing.wrong_key_at >= WRONG_KEY_GRACE)
            break;
        TRY(rendezvous_ask_launcher(rendezvous));
        if (!warned && tutti_now() < deadline && tutti_now() - start >= stall_of(&dialing)) {
            warn_of_root(rendezvous, &dialing);
            warned = true;
        }
        back_off(start, deadline);
        if (tutti_now() >= deadline)
            break;
    }
    if (dialing.wrong_key_at)
        return refuse_key(rendezvous);
    if (!knows_address(rendezvous, &dialing))
        return tutti_fail(TUTTI_ERR_TIMEOUT, "timed out while joining: %s %s; %s",
                          joiner_name(rendezvous).text, tutti_last_error(), rendezvous->hint);
    return tutti_fail(TUTTI_ERR_TIMEOUT,
                      "timed out while joining: %s could not reach rank 0 at %s%s; %s",
                      joiner_name(rendezvous).text, dialing.tried.text,
                      explain(rendezvous, &dialing).text, cure(rendezvous, &dialing).text);
}
