/* The threads that drive engines behind the program's back. Each runs while any team holds it. */
#pragma once

#include <stdbool.h>
#include <tutti.h>

enum {
    BACKGROUND_PROGRESS = 0x1, /* advances non-blocking requests */
    BACKGROUND_SERVICE = 0x2   /* polls the networks now and then */
};

/* `threads` is a set of those. It holds them all, or none. */
tutti_status_t background_hold(unsigned threads);
void background_release(unsigned threads);

/* It drives the non-blocking requests of every team, whichever holds it. */
bool background_has_progress_thread(void);
