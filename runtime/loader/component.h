/* A component as a team gets it. */
#pragma once

#include <tutti/component.h>

/* It has loaded and is allowed, with a score above 0. */
typedef struct {
    const tutti_component_t *descriptor;
    const void *settings;
    int score;
    int parameter; /* an algorithm's; 0 where the user has left it open */
    bool named;    /* the user asked for it by name, so a failure to open it is an error */
    bool stock;    /* an algorithm or a CL of this build of Tutti, whose plans need no proof */
} component_t;
