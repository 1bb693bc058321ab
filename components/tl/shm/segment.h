/* The ranks of one host share a segment, in which each has an outbox of these parts:
 *
 * - header: where the owner waits; whether it sleeps, has IPC messages or has closed; who has a
 *   FIFO to it
 * - cursors: how many of each peer's cells the owner has released
 * - cells: a ring for each peer, in which one cache line announces a lent message, or holds a short
 *   one
 * - ping-pong buffers: two for each peer, which change hands with the messages in them
 * - slots: two rings of bytes for all other lent messages; one copy serves every reader
 * - FIFOs: a ring of bytes for each peer, for tagged messages, and a mailbox for an IPC message
 *
 * The segment is sparse, so a pair that never talks costs no memory. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <tutti/tl.h>

enum {
    LINE = 64,
    LINE_PAIR = 128, /* what is written by unlike cores lies this far apart, for the prefetcher */
    CELL_PAYLOAD = 48,
    MAX_MEMBERS = 1024,
    STAMP_BITS = 10,
    STAMP_MASK = (1 << STAMP_BITS) - 1,
    IN_CELL = (1 << (32 - STAMP_BITS)) - 1,
    PINGPONGS = 4, /* of a pair */
    IN_PINGPONG = IN_CELL - PINGPONGS
};

typedef struct {
    _Alignas(LINE) unsigned char payload[CELL_PAYLOAD];
    uint64_t tag;
    uint32_t released; /* the writer's cursor for the reader, which saves looking it up */
    /* The message's number, from 1, and above it its position among the slots, in LINE_PAIRs, or
     * IN_PINGPONG plus that one's number, or IN_CELL. Stored last, with release order. */
    _Atomic uint32_t stamp;
} shm_cell_t;

typedef struct {
    _Alignas(LINE_PAIR) _Atomic uint32_t asleep;
    _Atomic uint32_t core; /* on which it last waited, from 1; 0 if it never said */
    _Alignas(LINE_PAIR) _Atomic uint64_t place; /* only those on that core read it */
    _Alignas(LINE_PAIR) _Atomic uint32_t fifos_opened;
    _Atomic uint32_t ipc_sent, closed;
    _Atomic uint64_t fifo_from[MAX_MEMBERS / 64], mail_from[MAX_MEMBERS / 64];
    _Alignas(LINE_PAIR) _Atomic uint64_t cursors[];
} outbox_header_t;

typedef struct {
    _Alignas(LINE_PAIR) _Atomic uint64_t written;
    _Alignas(LINE_PAIR) _Atomic uint64_t read;
    _Alignas(LINE_PAIR) char mailbox[TUTTI_NOTE_MAX];
    _Alignas(LINE_PAIR) char bytes[];
} fifo_t;
