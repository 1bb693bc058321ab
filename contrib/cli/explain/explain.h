/* The ways in which `tutti explain` shows a plan. */
#pragma once

#include <stdio.h>
#include <tutti/explain.h>

#include "../label.h"

enum { DRAWN_RANKS_MAX = 16, SHOWN_ROUNDS_MAX = 40 };

/* The winner's plans. */
typedef struct {
    const tutti_explanation_t *explanation;
    const tutti_verdict_t *winner;
    tutti_collective_t collective;
    int ranks, root;
} explained_t;

int peer_at(const explained_t *explained, tutti_peers_t peers, int index);
/* `count` of the blocks from index `first` on, as in "dst[2-4,7]". A long list is cut short. */
label_t blocks_label(const explained_t *explained, tutti_blocks_t blocks, int first, int count);

tutti_status_t print_plan(const explained_t *explained, int rank);
tutti_status_t draw_text(const explained_t *explained);
tutti_status_t draw_svg(const explained_t *explained, FILE *out);
