/* The life of a team's table of routes. team/routes.c fills it. */
#include "transport/table.h"

#include <stdlib.h>
#include <string.h>

bool route_table_init(route_table_t *table, int ranks)
{
    *table = (route_table_t){.route_of = malloc((size_t)ranks)};
    return table->route_of && memset(table->route_of, NO_ROUTE, (size_t)ranks);
}

void route_table_close(route_table_t *table, int64_t deadline)
{
    for (int i = 0; i < table->count; i++)
        route_close(&table->routes[i], deadline);
    table->count = 0;
}

void route_table_free(route_table_t *table)
{
    route_table_close(table, 0);
    free(table->route_of);
    table->route_of = NULL;
}
