/* What `tutti tune` prints when it has ended. Every time in it is from the second run. */
#include <math.h>
#include <string.h>
#include <tutti/explain.h>

#include "tune.h"

#define COLUMNS "%-15s %-11s %7s  %-22s %10s  %-22s %10s %6s\n"

static void print_change(const tune_cell_t *cell)
{
    char size[SIZE_TEXT_MAX];

    printf("%-15s %-11s %7s  %-22s %10.2f  %-22s %10.2f %6.2f\n", cell->row.collective->name,
           tutti_dtype_name(cell->row.dtype), size_text(cell->bytes, size), cell->usual,
           cell->usual_seconds * 1e6, cell->better, cell->better_seconds * 1e6, cell->gain);
}

/* As one word for a shell. */
static void print_quoted(const char *text)
{
    if (!text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-")]) {
        fputs(text, stdout);
        return;
    }
    putchar('\'');
    for (; *text; text++)
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*text);
    putchar('\'');
}

void report_print(const tune_options_t *options, const cells_t *cells, double seconds)
{
    int counts[CELL_KEPT + 1] = {0};
    double logarithms = 0;

    for (const tune_cell_t *cell = cells->items; cell < cells->items + cells->count; cell++) {
        counts[cell->state]++;
        if (cell->state != CELL_KEPT)
            continue;
        if (counts[CELL_KEPT] == 1)
            printf(COLUMNS, "collective", "datatype", "bytes", "default", "us", "tuned", "us",
                   "gain");
        print_change(cell);
        logarithms += log(cell->gain);
    }

    int kept = counts[CELL_KEPT], measured = kept + counts[CELL_UNBEATEN];
    int late = counts[CELL_UNMEASURED] + counts[CELL_PROMISING];

    printf("%sMeasured %d of %d cases for %s, in %.0f s.\n", kept ? "\n" : "", measured,
           cells->count, tutti_team_layout(tutti_world()), seconds);
    if (counts[CELL_FIXED])
        printf("In %d there was no choice to make.\n", counts[CELL_FIXED]);
    if (late)
        printf("For %d the time was too short, and they keep the default; -t gives more.\n", late);
    if (kept)
        printf("Changed %d. The gain in the second run is %.2f on those, and %.2f on all that were "
               "measured.\n",
               kept, exp(logarithms / kept), exp(logarithms / measured));
    else
        puts("Changed none: nothing beat the default beyond the noise in both runs.");
    fputs("To use the file: export TUTTI_CONFIG_FILE=", stdout);
    fputs(options->file[0] == '/' ? "" : "\"$PWD\"/", stdout);
    print_quoted(options->file);
    putchar('\n');
    fflush(stdout);
}
