/* What the bridge's files share. */
#pragma once

#include "base/report.h"
#include "bridge/bridge.h"
#include "bridge/imports.h"

/* Memory of a station's that only grows, and only before a call's first use of it. */
typedef struct {
    char *memory;
    size_t bytes;
    tutti_allocation_t allocation;
} room_t;

enum {
    ROOM_SCRATCH,
    ROOM_FOLD,    /* operands that the executor does not reach */
    ROOM_LEND,    /* copies of buffers that cannot be exported */
    ROOM_SHARED,  /* the host's scratch, where it lends that */
    ROOM_STAGING, /* this and the next are host memory, and pinned for a device */
    ROOM_SERVED,
    ROOMS
};

/* Where a rank does a call's work: the host, or a device with its queue. One that is not attached
 * to a device yet only classifies pointers. */
struct station {
    bridge_t *bridge;
    const tutti_mc_t *mc;
    const tutti_ec_t *ec;
    void *mc_context, *ec_context;
    tutti_device_t device;
    bool queued;   /* it is attached: its copies and folds are not over when they return */
    bool unmarked; /* work has joined the queue since `mark` */
    bool stuck;    /* its queue, or at last a caller's stream, did not drain after a failure */
    void *mark;
    ARRAY(void *) forsaken; /* marks in callers' streams, of requests that failed behind them */
    room_t rooms[ROOMS];
    station_t *next;
};

/* A copy to the host for a tagged send. */
typedef struct {
    const char *source;
    size_t bytes;
    char *staged;
    void *mark;
} outbound_t;

typedef struct {
    tutti_transfer_t transfer;
    const route_t *route;
    size_t outbound;   /* of a send */
    char *destination; /* of a receive, and its type of memory */
    tutti_memory_t memory;
} parcel_t;

/* The staged transfers between one AWAIT and the next. */
typedef struct {
    ARRAY(outbound_t) outbound;
    ARRAY(parcel_t) sends, receives;
    size_t used, claimed, posted, sent, landed;
    void *mark; /* after the copies out of it */
} bank_t;

/* A buffer that this rank has lent in this turn. */
typedef struct {
    const op_t *op;
    const char *start;
    size_t bytes;
    uint64_t tag;
    tutti_memory_t memory;
    tutti_allocation_t allocation;
} loan_t;

/* A message that has been peeked at, until the work that reads it is over. */
typedef struct {
    int peer;
    bool mapped, finished;
    char *fetched;
} borrowing_t;

typedef enum {
    NOTE_ASK_HANDLE,
    NOTE_ASK_BYTES,
    NOTE_HANDLE,
    NOTE_NO_HANDLE,
    NOTE_GONE
} note_kind_t;

typedef struct {
    uint32_t kind, loan;
    origin_t origin;
    tutti_ipc_handle_t handle;
} note_t;

typedef struct {
    int peer;
    note_t note;
} letter_t;

/* An allocation that a peer may have mapped. */
typedef struct {
    station_t *exporter;
    void *base;
    origin_t origin; /* but the peer is the importer */
} export_t;

typedef enum { ASKED_NOTHING, ASKED_HANDLE, ASKED_BYTES } asked_t;

/* Where a peer has lent bytes that this rank's next message to it may overwrite. */
typedef struct {
    char *place; /* NULL: nowhere */
    bool written;
} invitation_t;

/* What peers may be writing to. */
typedef struct {
    char *start, *end; /* `start` is NULL for nothing */
    size_t tile;
} exposure_t;

struct bridge {
    bridge_params_t params;
    interpreter_t *interpreter;
    station_t host;    /* and the others follow it */
    unsigned unserved; /* a bit for each type of memory that has no MC */
    imports_t imports;
    ARRAY(export_t) exports;
    size_t next_export; /* to be checked */
    tutti_transfer_t loopback[2];

    /* The call under way. */
    station_t *station;
    const passage_t *passage;
    ARRAY(bool) on_device; /* by base */
    bool finishing;
    int awaited;

    bank_t banks[2];
    int bank;
    bool bank_open, fetched_ahead;

    ARRAY(loan_t) loans;
    size_t loans_published, loans_returned, lend_room_used;
    ARRAY(letter_t) outgoing, wanted; /* `wanted`: peers that ask for bytes */
    struct {
        bool copied, posted;
        void *mark;
        tutti_transfer_t transfer;
    } serving; /* the first of `wanted` */

    ARRAY(borrowing_t) borrowings;
    bool releases_due;
    asked_t asked; /* about the message that is being peeked at */
    tutti_transfer_t fetch;

    passage_t shared;                /* of a call on shared host memory */
    ARRAY(invitation_t) invitations; /* by peer */
    exposure_t exposed;
};

static inline tutti_status_t unless_waiting(tutti_status_t status)
{
    return status == TUTTI_IN_PROGRESS ? TUTTI_OK : status;
}

static inline bool is_on_device(const tutti_allocation_t *allocation)
{
    return allocation->residence == TUTTI_RESIDENCE_DEVICE ||
           allocation->residence == TUTTI_RESIDENCE_MANAGED;
}

static inline const route_t *route_to(const bridge_t *bridge, int peer)
{
    return &bridge->interpreter->routes[bridge->params.route_of[peer]];
}

static inline const int *readers_of(const bridge_t *bridge, const op_t *op)
{
    return bridge->interpreter->program->readers.items + op->first;
}

static inline bool route_reaches(const route_t *route, tutti_memory_t memory)
{
    return route->memories >> memory & 1;
}

/* Passes on a status that is not TUTTI_OK as the doing of `peer`. */
static inline tutti_status_t awaiting(bridge_t *bridge, int peer, tutti_status_t status)
{
    if (status != TUTTI_OK)
        bridge->awaited = peer;
    return status;
}

static inline tutti_status_t transfer_poll(const route_t *route, const tutti_transfer_t *transfer)
{
    if (transfer->status == TUTTI_IN_PROGRESS)
        route->tl->progress(route->context, false);
    return transfer_status(route, transfer);
}

/* ---- station.c ---- */

/* The first station of a type of memory, or NULL if no MC serves it. */
tutti_status_t station_scout(bridge_t *bridge, tutti_memory_t memory, station_t **station);
tutti_status_t station_on(bridge_t *bridge, tutti_memory_t memory, int ordinal, station_t **found);
tutti_status_t station_open_host(bridge_t *bridge);
void station_close(station_t *station);

tutti_status_t station_allocate(const station_t *station, bool for_host, size_t bytes,
                                char **memory);
tutti_status_t station_room(station_t *station, int index, size_t bytes, char **memory);

/* The two types say which of the ranges are on a device. */
tutti_status_t station_copy(station_t *station, void *to, tutti_memory_t to_memory,
                            const void *from, tutti_memory_t from_memory, size_t bytes);

/* A NULL mark has passed; one that passes, or is dropped, becomes NULL. */
tutti_status_t station_mark(const station_t *station, void **mark);
tutti_status_t station_passed(const station_t *station, void **mark);
void station_unmark(const station_t *station, void **mark);

/* TUTTI_IN_PROGRESS until the queue is idle. */
tutti_status_t station_settle(station_t *station);

/* ---- execute.c ---- */

static inline tutti_memory_t memory_at(const bridge_t *bridge, place_t place)
{
    return bridge->on_device.items[place.base] ? bridge->passage->memory : TUTTI_MEMORY_HOST;
}

/* ---- staging.c ---- */

bool staging_takes(const bridge_t *bridge, const op_t *op);
tutti_status_t staging_post(bridge_t *bridge, const op_t *op, size_t bytes);
tutti_status_t staging_await(bridge_t *bridge);
/* Posts the sends whose copies are over. */
tutti_status_t staging_pump(bridge_t *bridge);
tutti_status_t staging_finish(bridge_t *bridge);
void staging_end(bridge_t *bridge);

/* ---- lender.c ---- */

/* A message whose tag has this bit is a reference_t. */
#define REFERENCE_TAG (UINT64_C(1) << TUTTI_TL_TAG_BITS)
/* One with this bit is empty: its bytes are where the reader wants them already. */
#define ANSWER_TAG (REFERENCE_TAG << 1)

typedef struct {
    uint64_t base, bytes, id, offset;
    uint32_t loan;
    uint32_t memory; /* TUTTI_MEMORY_AUTO: it cannot be mapped */
    bool answerable;
} reference_t;

tutti_status_t lender_lend(bridge_t *bridge, const op_t *op, size_t bytes);
tutti_status_t lender_reclaim(bridge_t *bridge);
tutti_status_t lender_answer(bridge_t *bridge, const letter_t *letter);
tutti_status_t lender_serve(bridge_t *bridge);
/* Checks up to `most` exports, and tells peers of those that are gone. */
tutti_status_t lender_sweep(bridge_t *bridge, size_t most);

/* ---- borrower.c ---- */

tutti_status_t borrower_peek(bridge_t *bridge, const op_t *op, size_t bytes);
void borrower_finish(bridge_t *bridge, int peer);
/* Whether what has been read from peers' buffers is sound, and so may be passed on. */
tutti_status_t borrower_vouch(bridge_t *bridge);
/* Releases the messages that are finished with, once the queue has read them. */
tutti_status_t borrower_release(bridge_t *bridge);
tutti_status_t borrower_map(bridge_t *bridge, const letter_t *letter);

/* ---- shared.c ---- */

/* Before a reference to shared memory goes out. */
tutti_status_t shared_expose(bridge_t *bridge, const loan_t *loan, reference_t *reference);
tutti_status_t shared_take_answer(bridge_t *bridge, const op_t *peek, size_t bytes);
/* After a failure: no peer's write reaches the caller's buffer any more. */
void shared_withdraw(bridge_t *bridge);

tutti_status_t shared_note_invitation(bridge_t *bridge, int peer, char *mapped);
bool shared_is_invited(const bridge_t *bridge, const op_t *lend);
/* A second output for a fold whose result is lent next, or NULL. */
void *shared_answer_with_fold(bridge_t *bridge, const op_t *fold);
/* Writes the answers that no fold has. */
tutti_status_t shared_answer(bridge_t *bridge, const op_t *lend, size_t bytes);
void shared_drop_invitations(bridge_t *bridge, const op_t *lend);

/* ---- notes.c ---- */

/* Takes over the note's descriptor. */
tutti_status_t notes_send(bridge_t *bridge, int peer, const note_t *note);
tutti_status_t notes_try(const bridge_t *bridge, int peer, const note_t *note);
/* Sends what had to wait, and acts on what has come. */
tutti_status_t notes_exchange(bridge_t *bridge);
void notes_discard(bridge_t *bridge);
