/* A small team's plan as a picture: a row for each rank, a column for each round, an arrow for
 * each message, and at its tip what the round writes there. */
#include <sys/param.h>

#include "explain.h"

enum { LEFT = 76, TOP = 92, ROW = 56, ARROW = 120, COLUMN = 270, LINE = 13, LINES_MAX = 3 };

static const char *const colours[] = {"#1f6fb2", "#d1610a", "#2b8a3e", "#c2255c",
                                      "#6741d9", "#0b7285", "#8d6e00", "#495057"};

typedef struct {
    const explained_t *explained;
    FILE *out;
    int rank, round, lines; /* `lines` of text stand in this rank's cell of `round` */
} pen_t;

static const char *colour_of(int rank)
{
    return colours[rank % (int)(sizeof colours / sizeof *colours)];
}

/* A module names its own algorithms. XML has no place for control codes or for invalid bytes. */
static void put_escaped(FILE *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at == '<' || *at == '>' || *at == '&' || *at == '"' || *at == '\'')
            fprintf(out, "&#%d;", *at);
        else
            fputc(*at < ' ' || *at > '~' ? '?' : *at, out);
}

static void draw_arrows(const pen_t *pen, const tutti_step_t *step)
{
    int x = LEFT + pen->round * COLUMN + 10;
    bool spread = step->flags & TUTTI_STEP_SPREAD;
    int share = step->from.count / (spread ? step->peers.count : 1);

    for (int i = 0; i < step->peers.count; i++) {
        int peer = peer_at(pen->explained, step->peers, i);

        fprintf(pen->out,
                "<line x1=\"%d\" y1=\"%d\" x2=\"%d\" y2=\"%d\" stroke=\"%s\" stroke-width=\"1.4\" "
                "marker-end=\"url(#tip)\"><title>rank %d to rank %d: %s</title></line>\n",
                x, TOP + pen->rank * ROW, x + ARROW - 16, TOP + peer * ROW, colour_of(pen->rank),
                pen->rank, peer,
                blocks_label(pen->explained, step->from, spread ? i * share : 0, share).text);
    }
}

static void draw_step(void *context, int round, const tutti_step_t *step)
{
    static const char *const verbs[] = {
        [TUTTI_STEP_RECV] = "get", [TUTTI_STEP_REDUCE] = "fold", [TUTTI_STEP_COPY] = "copy"};
    static const int baselines[LINES_MAX] = {-4, LINE, -4 - LINE};
    pen_t *pen = context;

    if (round >= SHOWN_ROUNDS_MAX)
        return;
    if (round != pen->round)
        pen->lines = 0;
    pen->round = round;
    if (step->kind == TUTTI_STEP_SEND)
        draw_arrows(pen, step);
    else if (pen->lines < LINES_MAX)
        fprintf(pen->out, "<text x=\"%d\" y=\"%d\" font-size=\"11\">%s %s</text>\n",
                LEFT + round * COLUMN + ARROW + 4, TOP + pen->rank * ROW + baselines[pen->lines++],
                verbs[step->kind], blocks_label(pen->explained, step->to, 0, step->to.count).text);
}

static void draw_frame(const explained_t *explained, FILE *out)
{
    int rounds = MIN(explained->winner->rounds, SHOWN_ROUNDS_MAX);
    int width = LEFT + MAX(rounds, 2) * COLUMN + 16, height = TOP + explained->ranks * ROW - 12;

    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#212529\">\n"
            "<defs><marker id=\"tip\" viewBox=\"0 0 8 6\" refX=\"8\" refY=\"3\" markerWidth=\"6\" "
            "markerHeight=\"5\" orient=\"auto\"><path d=\"M0 0L8 3L0 6z\"/></marker></defs>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n"
            "<text x=\"16\" y=\"26\" font-size=\"16\" font-weight=\"bold\">%s by ",
            width, height, width, height, tutti_collective_name(explained->collective));
    put_escaped(out, verdict_label(explained->winner).text);
    fprintf(out, " on %d ranks%s</text>\n", explained->ranks,
            rounds < explained->winner->rounds ? ": the first rounds" : "");
    for (int round = 0; round < rounds; round++)
        fprintf(out,
                "<rect x=\"%d\" y=\"40\" width=\"%d\" height=\"%d\" fill=\"#f1f3f5\"/>"
                "<text x=\"%d\" y=\"57\">round %d</text>\n",
                LEFT + round * COLUMN, COLUMN - 4, height - 52, LEFT + round * COLUMN + 8, round);
    for (int rank = 0; rank < explained->ranks; rank++)
        fprintf(out,
                "<text x=\"16\" y=\"%d\" fill=\"%s\">rank %d</text>"
                "<path d=\"M%d %dh%d\" stroke=\"#ced4da\"/>\n",
                TOP + rank * ROW + 4, colour_of(rank), rank, LEFT, TOP + rank * ROW,
                rounds * COLUMN - 4);
}

tutti_status_t draw_svg(const explained_t *explained, FILE *out)
{
    tutti_status_t status = TUTTI_OK;

    draw_frame(explained, out);
    for (int rank = 0; rank < explained->ranks && status == TUTTI_OK; rank++)
        status = tutti_explanation_plan(explained->explanation, rank, explained->root, draw_step,
                                        &(pen_t){.explained = explained, .out = out, .rank = rank});
    fputs("</svg>\n", out);
    return status;
}
