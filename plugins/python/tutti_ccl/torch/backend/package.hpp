/* What the backend leaves to the Python package. Each call takes the GIL. */
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace tutti
{

struct Membership {
    c10::intrusive_ptr<c10d::Store> store;
    int rank, size;
    std::chrono::milliseconds timeout;
    std::string name;
    bool as_gloo;                  /* it stands in Gloo's place, with Gloo's name and rules */
    std::string interfaces;        /* those that Gloo was to use, or empty */
    std::string description;       /* PyTorch's, for errors */
    std::vector<int> global_ranks; /* empty if the group is no part of the world */
    int ordered_device;            /* the CUDA device of a stream-ordered group; otherwise -1 */
    bool of_any_job;               /* its ranks need not have one launcher */
};

/* Makes a group of this backend. It gives up once `is_given_up` says so. */
c10::intrusive_ptr<c10d::Backend> join(const Membership &membership,
                                       const std::function<bool()> &is_given_up);

/* Whether an exception is on its way through the calling thread. */
bool program_is_failing();

/* From a destroy. It returns, having printed the text, where raising would hide another error. */
void raise_from_destroy(const std::string &text);

} // namespace tutti
