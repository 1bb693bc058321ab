/* Makes a team of the ranks that share a store. */
#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>
#include <tutti.h>

namespace tutti
{

struct Membership {
    c10::intrusive_ptr<c10d::Store> store;
    int rank, size;
    std::chrono::milliseconds timeout;
    std::string name;
};

/* Up to this size, ranks confer through the store, which opens no port. That takes size^2 reads, so
 * larger groups only fetch an id from it. */
inline int largest_store_team = 64;

tutti_team_t *rendezvous(const Membership &membership);

} // namespace tutti
