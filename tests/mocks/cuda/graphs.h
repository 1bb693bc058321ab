/* The CUDA stand-in's graphs. Each stream of a capture is a lane, whose nodes run in order, and an
 * edge makes one lane wait for a node of another. A node's arguments are frozen. */
#pragma once

#include "stand_in.h"

enum { MAX_LANES = 8 };

typedef struct {
    enum { NODE_COPY, NODE_WRITE_FLAG, NODE_AWAIT_FLAG, NODE_RECORD, NODE_WAIT, NODE_EDGE } kind;
    int lane;
    void *to;
    const void *from;
    uint64_t
        value; /* a copy's bytes, a flag's value, or 1 more than the node that an edge awaits */
    CUevent event;
    unsigned event_uses;
    int seen[MAX_LANES]; /* of each lane, 1 more than the last node that it comes after */
} node_t;

/* An executable graph is a copy of one. */
struct CUgraph_st {
    node_t *nodes;
    int node_count;
    CUuserObject *objects; /* it has a reference for each entry */
    int object_count;

    uint64_t id;
    CUstream lanes[MAX_LANES];             /* the first began the capture */
    int lane_count, last_nodes[MAX_LANES]; /* each 1 more than its index */
    bool is_spoilt;
    CUgraph next; /* among those being captured */

    sim_point_t launched; /* the end of its latest launch */
};

/* Makes room for an item after `count` of them. */
void *grown(void *items, int count, size_t item_bytes);

/* Queues any node but an edge. True: the call blocks until it has run. */
bool node_run(const node_t *node, sim_queue_t *queue);
void graph_destroy(CUgraph graph);

/* ---- captures.c ---- */

/* The legacy stream, while a blocking one is being captured. */
bool is_captured_implicitly(CUstream stream);

CUresult capture_add(CUstream stream, node_t node);
CUresult capture_record(CUstream stream, CUevent event);
/* The stream or the event is in a capture. */
CUresult capture_wait(CUstream stream, CUevent event);
