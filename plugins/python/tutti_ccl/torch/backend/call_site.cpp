/* Finds the line of the Python program on whose behalf a thread has called the backend.
 *
 * PyTorch has given up the GIL before it calls a backend, and taking it back can cost milliseconds.
 * But a thread's frames stand still while it is in a call, and hold their code, which never
 * changes. So this reads them as a profiler does, and touches no reference count. That takes the
 * interpreter's own headers; under one whose frames it does not know, calls have no site. */
#include "gil.hpp"

#include <array>
#include <atomic>
#include <string>
#include <string_view>
#include <unordered_map>

#if PY_MINOR_VERSION == 10
#define FRAMES_HEADER <frameobject.h>
#elif PY_MINOR_VERSION <= 13
#define FRAMES_HEADER <internal/pycore_frame.h>
#elif PY_MINOR_VERSION == 14 && !defined(Py_GIL_DISABLED)
#define FRAMES_HEADER <internal/pycore_interpframe_structs.h>
#endif

#ifdef FRAMES_HEADER
#if __has_include(FRAMES_HEADER)
#define Py_BUILD_CORE
#include FRAMES_HEADER
#undef Py_BUILD_CORE
#define KNOWS_FRAMES
#endif
#endif

namespace tutti
{

static std::atomic<PyObject *> library_files, entry_files;

void set_library_files(PyObject *libraries, PyObject *entries)
{
    entry_files = Py_NewRef(entries);
    library_files = Py_NewRef(libraries);
}

#ifndef KNOWS_FRAMES

const tutti_site_t *find_call_site()
{
    return nullptr;
}

#else

/* ---- What differs among Python's releases ---- */

static auto *innermost_frame(const PyThreadState &thread)
{
#if PY_MINOR_VERSION == 10
    return thread.frame;
#elif PY_MINOR_VERSION <= 12
    return thread.cframe->current_frame;
#else
    return thread.current_frame;
#endif
}

using Frame = std::remove_pointer_t<decltype(innermost_frame({}))>;

static const Frame *caller_of(const Frame &frame)
{
#if PY_MINOR_VERSION == 10
    return frame.f_back;
#else
    return frame.previous;
#endif
}

/* Null for a frame that only marks an entry into the interpreter. */
static PyCodeObject *code_of(const Frame &frame)
{
#if PY_MINOR_VERSION <= 11
    return frame.f_code;
#elif PY_MINOR_VERSION == 12
    return frame.owner == FRAME_OWNED_BY_CSTACK ? nullptr : frame.f_code;
#elif PY_MINOR_VERSION == 13
    return frame.owner == FRAME_OWNED_BY_CSTACK
               ? nullptr
               : reinterpret_cast<PyCodeObject *>(frame.f_executable);
#else
    constexpr uintptr_t TAG_BITS = 3;

    return frame.owner >= FRAME_OWNED_BY_INTERPRETER
               ? nullptr
               : reinterpret_cast<PyCodeObject *>(frame.f_executable.bits & ~TAG_BITS);
#endif
}

/* Of the instruction that it runs, in bytes. */
static int offset_of(const Frame &frame)
{
#if PY_MINOR_VERSION == 10
    return frame.f_lasti * 2;
#elif PY_MINOR_VERSION <= 12
    return static_cast<int>(reinterpret_cast<const char *>(frame.prev_instr) -
                            frame.f_code->co_code_adaptive);
#else
    return static_cast<int>(reinterpret_cast<const char *>(frame.instr_ptr) -
                            code_of(frame)->co_code_adaptive);
#endif
}

/* ---- Python's strings, whose characters take 1, 2 or 4 bytes each ---- */

static std::string_view bytes_of(PyObject *text)
{
    if (!text)
        return {};
    return {static_cast<const char *>(PyUnicode_DATA(text)),
            static_cast<size_t>(PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text))};
}

static bool begins_with(PyObject *text, PyObject *start)
{
    Py_ssize_t length = PyUnicode_GET_LENGTH(start);

    if (PyUnicode_KIND(text) == PyUnicode_KIND(start))
        return bytes_of(text).starts_with(bytes_of(start));
    if (PyUnicode_GET_LENGTH(text) < length)
        return false;
    for (Py_ssize_t i = 0; i < length; i++)
        if (PyUnicode_READ_CHAR(text, i) != PyUnicode_READ_CHAR(start, i))
            return false;
    return true;
}

static bool is_among(PyObject *file, PyObject *starts)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(starts); i++)
        if (begins_with(file, PyTuple_GET_ITEM(starts, i)))
            return true;
    return false;
}

static std::string utf8_of(PyObject *text)
{
    static constexpr std::array<Py_UCS4, 4> leads = {0, 0xc0, 0xe0, 0xf0};
    std::string encoded;

    for (Py_ssize_t i = 0; text && i < PyUnicode_GET_LENGTH(text); i++) {
        Py_UCS4 given = PyUnicode_READ_CHAR(text, i);
        Py_UCS4 code = Py_UNICODE_IS_SURROGATE(given) ? '?' : given;
        int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;

        encoded += static_cast<char>(leads[more] | code >> 6 * more);
        while (more-- > 0)
            encoded += static_cast<char>(0x80 | (code >> 6 * more & 0x3f));
    }
    return encoded;
}

/* ---- Sites ---- */

/* Code may be freed and its address used again, so an entry keeps all that its site came from. */
struct KnownSite {
    std::string name, file, lines;
    int first_line = 0, offset = -1;
    const tutti_site_t *site = nullptr;
};

static const tutti_site_t *site_of(PyObject *name, PyCodeObject &code, int offset)
{
    constexpr size_t MOST_KNOWN = 1024;
    static thread_local std::unordered_map<uintptr_t, KnownSite> sites;
    std::string_view lines(PyBytes_AS_STRING(code.co_linetable),
                           PyBytes_GET_SIZE(code.co_linetable));

    if (sites.size() >= MOST_KNOWN)
        sites.clear();

    KnownSite &known =
        sites[reinterpret_cast<uintptr_t>(&code) * 31 + reinterpret_cast<uintptr_t>(name) + offset];
    if (known.offset != offset || known.first_line != code.co_firstlineno || known.lines != lines ||
        known.file != bytes_of(code.co_filename) || known.name != bytes_of(name))
        known = {std::string(bytes_of(name)),
                 std::string(bytes_of(code.co_filename)),
                 std::string(lines),
                 code.co_firstlineno,
                 offset,
                 tutti_site(utf8_of(name).c_str(), utf8_of(code.co_filename).c_str(),
                            PyCode_Addr2Line(&code, offset))};
    return known.site;
}

static bool is_public(PyObject *name)
{
    Py_UCS4 first = PyUnicode_GET_LENGTH(name) > 0 ? PyUnicode_READ_CHAR(name, 0) : '_';

    return first != '_' && first != '<';
}

const tutti_site_t *find_call_site()
{
    const PyThreadState *thread = library_files ? PyGILState_GetThisThreadState() : nullptr;
    PyObject *name = nullptr;

    for (const Frame *frame = thread ? innermost_frame(*thread) : nullptr; frame;
         frame = caller_of(*frame)) {
        PyCodeObject *code = code_of(*frame);

        /* From 3.13 a constructor returns through a stub, whose file is just its name. */
        if (!code || code->co_filename == code->co_name)
            continue;
        if (!is_among(code->co_filename, library_files))
            return site_of(name, *code, offset_of(*frame));
        if (is_among(code->co_filename, entry_files) && is_public(code->co_name))
            name = code->co_name;
    }
    return nullptr;
}

#endif

} // namespace tutti
