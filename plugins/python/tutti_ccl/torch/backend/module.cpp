/* What Python calls. */
#include <pybind11/chrono.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/utils/pybind.h>

#include <bit>

#include "backend.hpp"
#include "completer.hpp"

namespace tutti
{

static c10::intrusive_ptr<Backend> create(c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                                          std::chrono::duration<double> timeout, std::string name,
                                          bool as_gloo, std::string interfaces,
                                          std::string description, std::vector<int> global_ranks,
                                          int ordered_device, bool of_any_job, uintptr_t team)
{
    WithoutGil unlocked;
    auto limit = std::chrono::ceil<std::chrono::milliseconds>(
        std::min<decltype(timeout)>(timeout, std::chrono::years(100)));

    return c10::make_intrusive<Backend>(Membership{std::move(store), rank, size, limit,
                                                   std::move(name), as_gloo, std::move(interfaces),
                                                   std::move(description), std::move(global_ranks),
                                                   ordered_device, of_any_job},
                                        std::bit_cast<tutti_team_t *>(team));
}

/* PyTorch's own group calls itself "custom" for any backend but its own, in DDP's logs too. */
class Group final : public c10d::ProcessGroup
{
  public:
    using ProcessGroup::ProcessGroup;

    const std::string getBackendName() const override
    {
        return "tutti";
    }

    uint64_t getSequenceNumberForGroup() override
    {
        return getDefaultBackend()->getSequenceNumberForGroup();
    }
};

static c10::intrusive_ptr<c10d::ProcessGroup> wrap(c10::intrusive_ptr<c10d::Store> store,
                                                   const c10::intrusive_ptr<c10d::Backend> &backend,
                                                   const std::vector<std::string> &devices)
{
    auto group =
        c10::make_intrusive<Group>(std::move(store), backend->getRank(), backend->getSize());

    group->setDefaultBackend(Group::CUSTOM);
    for (const std::string &device : devices)
        group->setBackend(c10::Device(device).type(), Group::CUSTOM, backend);
    return group;
}

static uintptr_t team_of(const Backend &backend)
{
    return reinterpret_cast<uintptr_t>(backend.team());
}

/* Before the interpreter is taken apart, while the completer can still get the GIL. */
static void leave(bool failing)
{
    begin_exit();
    Completer::get().close_all(failing);
}

} // namespace tutti

PYBIND11_MODULE(tutti_backend, module)
{
    if (!pybind11::detail::get_type_info(typeid(c10d::Store)))
        throw pybind11::import_error(
            "the backend was compiled with another pybind11 than PyTorch was; install PyTorch's "
            "(2.13 before PyTorch 2.9), and delete tutti_ccl/torch/built and ~/.cache/tutti-ccl");
    pybind11::class_<tutti::Backend, c10d::Backend, c10::intrusive_ptr<tutti::Backend>>(module,
                                                                                        "Backend")
        .def(pybind11::init(&tutti::create))
        .def_readwrite("options", &tutti::Backend::shown_options)
        .def("_set_default_timeout", &tutti::Backend::setTimeout, pybind11::arg("timeout"));
    module.def("set_library_files",
               [](const pybind11::tuple &libraries, const pybind11::tuple &entries) {
                   tutti::set_library_files(libraries.ptr(), entries.ptr());
               });
    module.def("wrap", tutti::wrap);
    module.def("team_of", tutti::team_of);
    module.def("leave", tutti::leave);
}
