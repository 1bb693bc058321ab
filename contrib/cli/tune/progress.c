/* Shows how far `tutti tune` is: as a bar on a terminal, and otherwise as a line for each tenth. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tune.h"

#define CLEAR_TO_END "\033[K"

enum { BAR_WIDTH = 24, LINES = 10, USUAL_COLUMNS = 80 };

static int terminal = -1, lines_shown;

static int open_terminal(const char *path)
{
    struct stat file;
    int descriptor = stat(path, &file) == 0 && S_ISCHR(file.st_mode)
                         ? open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)
                         : -1;

    if (descriptor < 0 || isatty(descriptor))
        return descriptor;
    close(descriptor);
    return -1;
}

/* A launcher passes a rank's errors on by whole lines, so the bar goes straight to where the
 * launcher's own errors go. */
void progress_begin(void)
{
    struct stat errors;
    char launchers[sizeof "/proc/4294967295/fd/2"];

    if (strcmp(getenv("TERM") ?: "dumb", "dumb") == 0 || fstat(STDERR_FILENO, &errors) != 0)
        return;
    snprintf(launchers, sizeof launchers, "/proc/%u/fd/2", (unsigned)getppid());
    if (isatty(STDERR_FILENO))
        terminal = dup(STDERR_FILENO);
    else if (S_ISFIFO(errors.st_mode) || S_ISSOCK(errors.st_mode))
        terminal = open_terminal(launchers);
}

static void draw_bar(double fraction, const char *words)
{
    struct winsize window = {0};
    char bar[BAR_WIDTH + 1] = "", line[2 * RULE_MAX];

    ioctl(terminal, TIOCGWINSZ, &window);
    memset(bar, '#', (size_t)(fraction * BAR_WIDTH));
    snprintf(line, sizeof line, "[%-*s] %s", BAR_WIDTH, bar, words);
    dprintf(terminal, "\r%.*s" CLEAR_TO_END, (window.ws_col ?: USUAL_COLUMNS) - 1, line);
}

void progress_show(double fraction, const char *run, const tune_cell_t *cell)
{
    char words[RULE_MAX], size[SIZE_TEXT_MAX];
    bool typed = cell->row.dtype != TUTTI_FLOAT32;

    fraction = MIN(fraction, 1);
    snprintf(words, sizeof words, "%3.0f%%  %s: %s %s%s%s", 100 * fraction, run,
             cell->row.collective->name, cell->bytes ? size_text(cell->bytes, size) : "",
             typed ? " of " : "", typed ? tutti_dtype_name(cell->row.dtype) : "");
    if (terminal >= 0) {
        draw_bar(fraction, words);
    } else if (fraction * LINES >= lines_shown) {
        lines_shown = (int)(fraction * LINES) + 1;
        fprintf(stderr, "tutti tune: %s\n", words);
    }
}

void progress_end(void)
{
    if (terminal < 0)
        return;
    dprintf(terminal, "\r" CLEAR_TO_END);
    close(terminal);
    terminal = -1;
}
