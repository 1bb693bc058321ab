/* Ends of one transport in processes of their own, with no team around them. */
#pragma once

#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <tutti/tl.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "harness/harness.h"
#include "transport/route.h"

enum { ENDS = 3, PATIENCE_SECONDS = 50 };

typedef struct {
    char addresses[ENDS][TUTTI_TL_ADDRESS_MAX];
    size_t lengths[ENDS];
    uint64_t domains[ENDS];
    _Atomic int arrivals;
} board_t;

typedef struct {
    const component_t *component;
    const tutti_tl_t *tl;
    void *context; /* NULL once it has closed */
    route_t route;
    tutti_tl_traits_t traits;
    board_t *board;
    int self, next, previous, barriers;
    int64_t deadline;
    bool futile; /* what the transport hears when it asks whether waiting is */
    int asked;
} end_t;

typedef struct {
    const component_t *component;
    void (*body)(end_t *end);
    board_t *board;
} ends_trial_t;

/* Opens `end` on loopback, but does not connect it. */
tutti_status_t end_open(end_t *end, const component_t *component, int self, int size);
tutti_status_t end_open_with(end_t *end, setup_t *setup, const component_t *component, int self,
                             int size);
void end_connect(end_t *end, const component_t *component, board_t *board,
                 int self); /* collective */
void end_close(end_t *end, int64_t deadline);
int end_patience(void);                                                 /* seconds for one test */
const tutti_rdma_port_t *port_under_test(const component_t *component); /* or NULL */
void end_progress(end_t *end, bool idle);
void end_meet(end_t *end);
tutti_status_t end_finish(end_t *end, const tutti_transfer_t *transfer);
tutti_transfer_t *end_start(end_t *end, bool send, int peer, uint64_t tag, void *buffer,
                            size_t bytes);
char *pattern(size_t bytes, size_t seed);
int list_transports(const component_t **list);
const char *transport_label(const component_t *component); /* as in "tl_tcp_clear" */
void add_trial(const component_t *component, void (*body)(end_t *), const char *name);
void run_end(int rank, int size, void *argument);

#define send_to(end, ...) end_start(end, true, __VA_ARGS__)
#define recv_from(end, ...) end_start(end, false, __VA_ARGS__)
#define ADD(body) add_trial(&list[i], body, #body)
