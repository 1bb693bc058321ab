/* The control thread, one to a process, and its links to other processes. It sleeps until it
 * is spoken to, and never blocks on a peer. One lock guards all of runtime/health but the recorder;
 * the functions here need it, unless they say otherwise. */
#pragma once

#include "net/frame.h"
#include "net/handshake.h"
#include "net/ip/dial.h"
#include "net/ip/ports.h"

/* How to reach a process, as plain bytes. */
typedef struct {
    uint64_t process;  /* random, and new each time the thread starts */
    uint64_t host_key; /* equal where Unix sockets reach */
    secret_t secret;
    address_t local;
    candidates_t remote; /* they differ from team to team */
    int32_t pid;
    char host[68];
} contact_t;

/* Names a link. It is never used again, so one that has closed is harmless. 0 is none. */
typedef uint64_t link_id_t;

typedef enum {
    LOSS_CLOSED,
    LOSS_EXITED, /* with a status that is known to be 0 */
    LOSS_FAILED, /* it is known to have been killed, or to have exited with a status other than 0 */
    LOSS_UNREACHABLE
} loss_t;

/* A lack of descriptors or memory. The text names the limit, and follows the name of a rank. */
typedef struct {
    int32_t status;
    char text[252];
} shortage_t;

/* It replaces the thread's error. */
shortage_t shortage_of(int error, const char *what);

/* They run on the control thread, with the lock held. */
typedef struct {
    void (*message)(link_id_t link, const frame_t *frame, const void *body);
    /* The kernel says that a process which was dialled has closed, or cannot be reached. That
     * concerns the contacts that `link` leads to. */
    void (*lost)(link_id_t link, uint64_t process, loss_t loss);
    /* A link that was dialled has ended, or never opened, for a lack here or at `its_end`. With a
     * link of 0, this process cannot read its links. */
    void (*shortage)(link_id_t link, bool its_end, const shortage_t *shortage);
    /* A link that was dialled has failed with a stream's errno, and its peer may well live. */
    void (*broken)(link_id_t link, int error);
    /* A process which was dialled has called control_tell_failure, and waits for this. */
    void (*fails)(uint64_t process, int status);
    /* The process's own user asks for its state, and awaits control_answer_trace_client. */
    void (*trace_client)(link_id_t link);
    /* Returns when to be called next at the latest. */
    int64_t (*tick)(int64_t now);
} control_handlers_t;

/* Without the lock. The thread runs while anybody holds it. */
tutti_status_t control_hold(const control_handlers_t *handlers);
void control_release(void);

/* Without the lock: one more hold, unless the thread does not run or has this one already. A forked
 * child does not inherit it, which the second tells, under the lock. */
bool control_hold_for_exit(void);
bool control_is_held_for_exit(void);

void control_lock(void);
bool control_lock_at_exit(void); /* as lock_at_exit */
void control_unlock(void);

/* Gives up the lock until the thread has done something, or until the deadline. */
void control_wait(int64_t deadline);
/* Makes the thread call `tick`. */
void control_wake(void);
/* From now on the thread does not wait its turn on a busy core, if the kernel allows that. */
void control_hasten(void);

/* This process's contact. If `remote` has any addresses it also listens for those, and gives a
 * silent link `link_timeout` before it counts as cut. */
tutti_status_t control_contact(const candidates_t *remote, port_range_t ports, int64_t link_timeout,
                               contact_t *contact);

/* The link to a process, which is opened if need be. It closes when it has been idle for a while,
 * or when its last pin goes. 0: out of memory. */
link_id_t control_dial(const contact_t *contact);
void control_pin(link_id_t link, int change);
/* Takes a pin away, and leaves the link to close once it has been idle. */
void control_unpin_lazily(link_id_t link);

/* Teams that have met by different networks have a link on each, and are cut with their own. */
bool control_leads_to(link_id_t link, const contact_t *contact);

/* What each address of another host has answered. False if the link is no such dial, or has opened.
 */
bool control_describe_dial(link_id_t link, dial_text_t *text);

/* This end's address, or ADDRESS_NONE for a link that is not open. */
address_t control_local_address(link_id_t link);

/* A link that is still being dialled starts afresh, and does not wait for TCP's next try. */
void control_redial(link_id_t link);

/* Pings the process at the other end, unless it was heard just now. Returns for how long it has
 * owed an answer, whoever asked first. */
int64_t control_silence(link_id_t link);
/* The same for every link that this process has dialled. */
void control_ping_all(void);

/* Tells each process that has dialled this one, and gives up the lock until all have handled it.
 * None is waited for once it has owed an answer for `patience`. */
void control_tell_failure(int status, int64_t patience);

/* The frame's `id` is the team's. Queues what cannot be written at once. A message to a link that
 * has closed is dropped. False: out of memory. */
bool control_send(link_id_t link, const frame_t *frame, const void *body);
void control_answer_trace_client(link_id_t link, const char *text);
