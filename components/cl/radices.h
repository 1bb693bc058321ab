/* How a CL offers an algorithm whose parameter the user has left open. */
#pragma once

#include <sys/param.h>
#include <tutti/cl.h>

/* Offers a candidate once for each parameter worth trying on an algorithm of `size` ranks. */
static inline tutti_status_t offer_radices(tutti_candidate_t candidate, int size,
                                           tutti_offer_fn offer, void *selection)
{
    static const int useful[] = {2, 4, 8};
    tutti_status_t status = TUTTI_OK;

    if (!candidate.parameter_name || candidate.parameter != 0)
        return offer(selection, &candidate);
    for (size_t i = 0; i < sizeof useful / sizeof *useful; i++) {
        int value = MIN(MAX(useful[i], candidate.parameter_minimum), candidate.parameter_maximum);

        if (i > 0 && value == candidate.parameter)
            continue;
        candidate.parameter = value;
        status = offer(selection, &candidate);
        /* Every radix from the size up gives one plan. */
        if (status != TUTTI_OK || candidate.refusal || value >= size)
            break;
    }
    return status;
}
