/* A thread without the GIL: what it owes to Python in signals and a quiet exit, and where it came
 * from. */
#pragma once

#include <Python.h>
#include <tutti.h>

#include <algorithm>
#include <chrono>

namespace tutti
{

using Clock = std::chrono::steady_clock;

/* A timeout may be timedelta.max, which the clock cannot count. */
inline Clock::time_point deadline_after(std::chrono::duration<double> time)
{
    time = std::min<decltype(time)>(time, std::chrono::years(100));
    return Clock::now() + std::chrono::duration_cast<Clock::duration>(time);
}

/* Gives up the GIL for its lifetime, if this thread holds it. */
class WithoutGil
{
  public:
    WithoutGil();
    ~WithoutGil();
    WithoutGil(const WithoutGil &) = delete;
    WithoutGil &operator=(const WithoutGil &) = delete;

  private:
    void *state_;
};

/* On the main thread, runs Python's signal handlers, and throws what they raise. */
void check_signals();

/* For a destructor, which runs no handler: throws on Ctrl-C, and leaves that for Python to raise.
 */
void peek_at_interrupt();

/* From now on, only the calling thread may come back from a wait. */
void begin_exit();
bool is_exiting();

/* Python ends a daemon thread that asks for the GIL too late, by an unwinding that aborts the
 * process where it meets C++. So once the exit has begun, such a thread sleeps here for good. */
void stay_if_exiting();

/* ---- call_site.cpp ---- */

/* Once, with the GIL: two tuples of strings, as in tutti_ccl's Terms. */
void set_library_files(PyObject *libraries, PyObject *entries);

/* The program's line that has led the thread here. Null if it runs none of the program's Python. */
const tutti_site_t *find_call_site();

} // namespace tutti
