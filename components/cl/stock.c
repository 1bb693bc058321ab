/* Marks a module as built from this tree's algorithms and CLs, which its tests have proved. */
#include <tutti/component.h>

#include "stock_sources.h"

TUTTI_EXPORT const char tutti_module_sources[] = STOCK_SOURCES;
