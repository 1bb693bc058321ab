/* Calls into tutti_ccl. */
#include "package.hpp"

#include <pybind11/functional.h>
#include <torch/csrc/utils/pybind.h>

#include "gil.hpp"

namespace tutti
{

static pybind11::object find_function(const char *module, const char *name)
{
    return pybind11::module_::import(module).attr(name);
}

c10::intrusive_ptr<c10d::Backend> join(const Membership &membership,
                                       const std::function<bool()> &is_given_up)
{
    pybind11::gil_scoped_acquire gil;
    auto [store, rank, size, timeout, name, as_gloo, interfaces, description, global_ranks, device,
          of_any_job] = membership;
    pybind11::object passed = find_function("tutti_ccl.torch._groups", "Membership")(
        store, rank, size, std::chrono::duration<double>(timeout).count(), name, as_gloo,
        interfaces, description, global_ranks, device, of_any_job);

    return find_function("tutti_ccl.torch._groups", "join_from_parent")(passed, is_given_up)
        .cast<c10::intrusive_ptr<c10d::Backend>>();
}

/* A finalizer may destroy a group while the interpreter is taken apart. */
bool program_is_failing()
{
    if (is_exiting())
        return false;

    pybind11::gil_scoped_acquire gil;
    return find_function("tutti_ccl._ending", "is_failing")().cast<bool>();
}

void raise_from_destroy(const std::string &text)
{
    pybind11::gil_scoped_acquire gil;

    find_function("tutti_ccl.torch._groups", "raise_from_destroy")(text);
}

} // namespace tutti
