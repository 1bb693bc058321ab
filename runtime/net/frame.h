/* The one wire format of the rendezvous, the control thread and channels. */
#pragma once

#include <stdint.h>

/* The header of a frame, which its body follows. */
typedef struct {
    uint32_t type, bytes; /* types from FRAME_PING on are the link's own */
    uint64_t id;          /* of the team or channel that it is about */
    union {
        int64_t value;
        struct {
            int32_t from, to; /* ranks */
        };
    };
} frame_t;

enum { FRAME_PING = 0x20000, FRAME_PONG };
