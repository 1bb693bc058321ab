/* The GIL, signals and the exit. */
#include "gil.hpp"

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <atomic>

namespace tutti
{

static std::atomic<pid_t> exiting_thread;

WithoutGil::WithoutGil()
    : state_(Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr)
{
}

WithoutGil::~WithoutGil()
{
    if (state_)
        PyEval_RestoreThread(static_cast<PyThreadState *>(state_));
}

void check_signals()
{
    if (gettid() != getpid() || !Py_IsInitialized())
        return;

    pybind11::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0)
        throw pybind11::error_already_set();
}

void peek_at_interrupt()
{
    if (gettid() != getpid() || !Py_IsInitialized())
        return;

    pybind11::gil_scoped_acquire gil;
    if (PyOS_InterruptOccurred()) {
        PyErr_SetInterrupt();
        throw std::runtime_error("interrupted");
    }
}

void begin_exit()
{
    exiting_thread = gettid();
}

bool is_exiting()
{
    return exiting_thread != 0;
}

void stay_if_exiting()
{
    while (exiting_thread != 0 && exiting_thread != gettid())
        pause();
}

} // namespace tutti
