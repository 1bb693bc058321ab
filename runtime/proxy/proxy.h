/* A stream-ordered team's proxy. A call only enqueues copies and flags on the caller's stream, and
 * the proxy's thread runs it on the host when the stream gets there. state.h has the protocol.
 *
 * The thread must go on while any other is blocked in the driver. So it never calls the driver, and
 * nothing does under the engine's lock: the engine takes every buffer for host memory. */
#pragma once

#include "engine/engine.h"
#include "loader/setup.h"

typedef struct proxy proxy_t;

/* Takes all that it needs of the device. The engine need not be open yet. proxy_close follows in
 * any case. */
tutti_status_t proxy_open(setup_t *setup, const memory_params_t *params, engine_t *engine,
                          proxy_t **opened);
/* Without the lock, once the engine is closed, or if it never opened. It takes NULL. */
void proxy_close(proxy_t *proxy);

/* A callback may run on the proxy's thread, so it must not start or end anything of such a team. */
tutti_status_t proxy_refuse_callback(void);

/* ---- Called under the engine's lock, which they give up ---- */

/* Checks where the buffers of a request are. */
tutti_status_t proxy_check(proxy_t *proxy, const tutti_request_t *request);

/* Starts non-blocking requests that are not running, as a group. In a capture they end at once.
 * With `may_return` they do so on any stream. */
tutti_status_t proxy_start(proxy_t *proxy, tutti_request_t *const *requests, size_t count,
                           bool may_return);

/* Waits until the streams are through all calls so far, also those of graphs that were launched. */
tutti_status_t proxy_flush(proxy_t *proxy);

/* For the engine's `watch_device`: fails the team if the device has. */
void proxy_watch_device(void *context);

/* ---- Under the lock ---- */

/* What a destroy must wait for, since no request stands for it. Only a flush finds out about
 * graphs, and that would wait behind requests too, which the destroy is to abort. */
typedef enum { OWES_NOTHING, OWES_RETURNED_CALLS, OWES_GRAPHS } proxy_debt_t;
proxy_debt_t proxy_debt(const proxy_t *proxy);
void proxy_abandon(proxy_t *proxy); /* it then owes nothing */

/* Whether the team has failed while there were such calls, and the program has not heard of it. */
bool proxy_has_lost_calls(const proxy_t *proxy);

/* Neither that pending request nor any call ahead of it times out before `until`. */
void proxy_extend(proxy_t *proxy, tutti_request_t *request, int64_t until);

/* What the engine is running for the proxy. NULL: the proxy waits for a stream. */
const tutti_request_t *proxy_running(const proxy_t *proxy);
void proxy_explain_stall(const proxy_t *proxy); /* says so, as this thread's error */
