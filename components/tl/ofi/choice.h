/* Chooses among what libfabric offers: a provider, and one of its devices or addresses. */
#pragma once

#include <rdma/fabric.h>
#include <tutti/tl.h>

/* The offers that suit `params`, best first: at least one. The caller frees the list. */
tutti_status_t choice_list(const tutti_tl_params_t *params, struct fi_info **offers);

/* Swaps one offer for the same on other terms, if the provider grants those. */
bool choice_change_terms(struct fi_info **offer, enum fi_threading threading, bool registers);

tutti_status_t choice_devices(const char *filter, char *names, size_t bytes); /* a TL's devices */
