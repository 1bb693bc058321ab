/* Plans as text: one rank's steps, or a whole small team's, round by round. */
#include <string.h>
#include <sys/param.h>

#include "explain.h"

enum { RUNS_SHOWN = 4, STEPS_SHOWN = 100 };

static int through(tutti_window_t window, int64_t index, int whole)
{
    int modulus = window.count ?: whole;
    int place = window.first + (int)((index % modulus + modulus) % modulus);

    return window.table ? window.table[place] : place;
}

int peer_at(const explained_t *explained, tutti_peers_t peers, int index)
{
    int64_t strides = index + (peers.gap > 0 && index >= peers.gap);

    return through(peers.window, peers.start + strides * peers.stride, explained->ranks);
}

static int block_at(const explained_t *explained, tutti_blocks_t blocks, int index)
{
    int64_t row = (int64_t)(index / blocks.group) * blocks.stride;

    return through(blocks.window, blocks.start + row + index % blocks.group,
                   explained->winner->blocks);
}

/* Writes numbers as "2-4,7". */
typedef struct {
    char text[80];
    int first, last, runs, count;
} numbers_t;

static void end_run(numbers_t *list)
{
    size_t used = strlen(list->text);
    const char *comma = list->runs > 0 ? "," : "";

    if (list->runs++ >= RUNS_SHOWN)
        return;
    if (list->first == list->last)
        snprintf(list->text + used, sizeof list->text - used, "%s%d", comma, list->first);
    else
        snprintf(list->text + used, sizeof list->text - used, "%s%d-%d", comma, list->first,
                 list->last);
}

static void add_number(numbers_t *list, int number)
{
    if (list->count > 0 && number != list->last + 1)
        end_run(list);
    if (list->count++ == 0 || number != list->last + 1)
        list->first = number;
    list->last = number;
}

static const char *numbers_text(numbers_t *list)
{
    end_run(list);
    size_t used = strlen(list->text);
    if (list->runs > RUNS_SHOWN)
        snprintf(list->text + used, sizeof list->text - used, ",... (%d)", list->count);
    return list->text;
}

label_t blocks_label(const explained_t *explained, tutti_blocks_t blocks, int first, int count)
{
    static const char *const buffers[] = {"src", "dst", "tmp", "inner_src", "inner_dst"};
    numbers_t list = {0};
    label_t label = {"a signal"};

    for (int i = first; i < first + count; i++)
        add_number(&list, block_at(explained, blocks, i));
    if (count > 0)
        snprintf(label.text, sizeof label.text, "%s[%s]", buffers[blocks.buffer],
                 numbers_text(&list));
    return label;
}

static label_t peers_label(const explained_t *explained, tutti_peers_t peers)
{
    numbers_t list = {0};
    label_t label;

    for (int i = 0; i < peers.count; i++)
        add_number(&list, peer_at(explained, peers, i));
    snprintf(label.text, sizeof label.text, "rank%s %s", peers.count == 1 ? "" : "s",
             numbers_text(&list));
    return label;
}

static void print_step(const explained_t *explained, const tutti_step_t *step)
{
    label_t peers = peers_label(explained, step->peers);
    label_t from = blocks_label(explained, step->from, 0, step->from.count);
    label_t to = blocks_label(explained, step->to, 0, step->to.count);
    bool own = step->from.count > 0, others = step->peers.count > 0;

    switch (step->kind) {
    case TUTTI_STEP_SEND:
        printf("%s %s to %s", step->flags & TUTTI_STEP_SPREAD ? "spread" : "send", from.text,
               peers.text);
        break;
    case TUTTI_STEP_RECV:
        printf("receive %s from %s", to.text, peers.text);
        break;
    case TUTTI_STEP_REDUCE:
        printf("fold %s%s%s into %s%s", own ? from.text : "", own && others ? " and " : "",
               others ? peers.text : "", to.text, step->flags & TUTTI_STEP_FINAL ? " (final)" : "");
        break;
    case TUTTI_STEP_COPY:
        printf("copy %s to %s", from.text, to.text);
        break;
    }
}

/* ---- One rank ---- */

typedef struct {
    const explained_t *explained;
    int round, steps;
} listing_t;

static void list_step(void *context, int round, const tutti_step_t *step)
{
    listing_t *listing = context;

    if (listing->steps++ >= STEPS_SHOWN)
        return;
    if (round != listing->round)
        printf("  round %-4d ", round);
    else
        printf("%13s", "");
    listing->round = round;
    print_step(listing->explained, step);
    putchar('\n');
}

tutti_status_t print_plan(const explained_t *explained, int rank)
{
    listing_t listing = {.explained = explained, .round = -1};

    printf("\nThe plan of rank %d:\n", rank);
    tutti_status_t status =
        tutti_explanation_plan(explained->explanation, rank, explained->root, list_step, &listing);
    if (listing.steps == 0)
        puts("  nothing to do");
    if (listing.steps > STEPS_SHOWN)
        printf("  ... and %d more steps\n", listing.steps - STEPS_SHOWN);
    return status;
}

/* ---- A team ---- */

/* One rank's line in a round. */
typedef struct {
    const explained_t *explained;
    int round, steps;
    bool sends_to[DRAWN_RANKS_MAX];
} row_t;

static void mark_sends(void *context, int round, const tutti_step_t *step)
{
    row_t *row = context;

    for (int i = 0; round == row->round && step->kind == TUTTI_STEP_SEND && i < step->peers.count;
         i++)
        row->sends_to[peer_at(row->explained, step->peers, i)] = true;
}

static void append_step(void *context, int round, const tutti_step_t *step)
{
    row_t *row = context;

    if (round == row->round) {
        fputs(row->steps++ > 0 ? "; " : "   ", stdout);
        print_step(row->explained, step);
    }
}

static tutti_status_t draw_row(const explained_t *explained, int round, int rank)
{
    row_t row = {.explained = explained, .round = round};
    tutti_status_t status =
        tutti_explanation_plan(explained->explanation, rank, explained->root, mark_sends, &row);

    if (status != TUTTI_OK)
        return status;
    printf("  rank %-3d", rank);
    for (int peer = 0; peer < explained->ranks; peer++)
        printf("%3c", row.sends_to[peer] ? '*' : peer == rank ? '\\' : '.');
    status =
        tutti_explanation_plan(explained->explanation, rank, explained->root, append_step, &row);
    putchar('\n');
    return status;
}

tutti_status_t draw_text(const explained_t *explained)
{
    int rounds = MIN(explained->winner->rounds, SHOWN_ROUNDS_MAX);
    tutti_status_t status = TUTTI_OK;

    puts("\nThe team's plan; * marks a message from the row's rank to the column's:");
    for (int round = 0; round < rounds && status == TUTTI_OK; round++) {
        printf("\nround %-4d", round);
        for (int peer = 0; peer < explained->ranks; peer++)
            printf("%3d", peer);
        putchar('\n');
        for (int rank = 0; rank < explained->ranks && status == TUTTI_OK; rank++)
            status = draw_row(explained, round, rank);
    }
    if (rounds < explained->winner->rounds)
        printf("\n... and %d more rounds\n", explained->winner->rounds - rounds);
    return status;
}
