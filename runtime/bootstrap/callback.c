/* An exchange that is the caller's own allgather. Only the caller can bound its waits. */
#include "bootstrap/exchange.h"

static tutti_status_t call_back(exchange_t *exchange, const void *mine, void *all, size_t bytes,
                                int64_t deadline)
{
    const callback_exchange_t *callback = (callback_exchange_t *)exchange;
    int result = callback->allgather(mine, all, bytes, callback->context);

    (void)deadline;
    if (result != 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "the allgather callback returned %d on rank %d", result,
                          exchange->rank);
    return TUTTI_OK;
}

static void leave_open(exchange_t *exchange)
{
    (void)exchange;
}

callback_exchange_t exchange_on_callback(tutti_allgather_fn allgather, void *context, int rank,
                                         int size)
{
    return (callback_exchange_t){{rank, size, call_back, .close = leave_open}, allgather, context};
}
