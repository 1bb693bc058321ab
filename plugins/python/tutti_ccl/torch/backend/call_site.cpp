/* Finds the line of the Python program on whose behalf a thread has called the backend.
 *
 * PyTorch has given up the GIL before it calls a backend, and taking it back can cost milliseconds.
 * But a thread's frames stand still while it is in a call, and hold their code, which never
 * changes. So this reads them as a profiler does, and touches no reference count. That takes the
 * interpreter's own headers; under one whose frames it does not know, calls have no site. */
#include "gil.hpp"

#include <array>
#include <atomic>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#if !defined(WITHOUT_CALL_SITES) && !defined(Py_GIL_DISABLED)
#if PY_MINOR_VERSION == 10
#define FRAMES_HEADER <frameobject.h>
#elif PY_MINOR_VERSION <= 13
#define FRAMES_HEADER <internal/pycore_frame.h>
#elif PY_MINOR_VERSION == 14
#define FRAMES_HEADER <internal/pycore_interpframe_structs.h>
#endif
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

/* One of Python's strings, whose characters take 1, 2 or 4 bytes each. */
struct Text {
    const char *data = "";
    size_t bytes = 0;
    unsigned width = 1;

    Text() = default;

    explicit Text(PyObject *text)
        : data(static_cast<const char *>(PyUnicode_DATA(text))),
          bytes(PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text)), width(PyUnicode_KIND(text))
    {
    }

    size_t length() const
    {
        return bytes / width;
    }

    Py_UCS4 operator[](size_t index) const
    {
        return PyUnicode_READ(width, data, index);
    }

    bool operator==(const std::string &copy) const
    {
        return copy.size() == bytes && std::memcmp(copy.data(), data, bytes) == 0;
    }
};

struct Files {
    std::vector<Text> libraries, entries;
};

static std::atomic<const Files *> library_files; /* never freed, like its strings */

static std::vector<Text> texts_of(PyObject *tuple)
{
    std::vector<Text> texts;

    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (PyUnicode_GetLength(PyTuple_GetItem(tuple, i)) > 0)
            texts.emplace_back(Py_NewRef(PyTuple_GetItem(tuple, i)));
    return texts;
}

void set_library_files(PyObject *libraries, PyObject *entries)
{
    library_files = new Files{texts_of(libraries), texts_of(entries)};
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

/* ---- Texts ---- */

/* Paths mostly begin alike, so the last byte is looked at first. */
static bool begins_with(const Text &text, const Text &start)
{
    if (text.width == start.width)
        return text.bytes >= start.bytes &&
               text.data[start.bytes - 1] == start.data[start.bytes - 1] &&
               std::memcmp(text.data, start.data, start.bytes) == 0;
    for (size_t i = 0; i < start.length(); i++)
        if (i == text.length() || text[i] != start[i])
            return false;
    return true;
}

static bool is_among(const Text &file, const std::vector<Text> &starts)
{
    return std::ranges::any_of(starts, [&](const Text &start) { return begins_with(file, start); });
}

static std::string utf8_of(const Text &text)
{
    static constexpr std::array<Py_UCS4, 4> leads = {0, 0xc0, 0xe0, 0xf0};
    std::string encoded;

    for (size_t i = 0; i < text.length(); i++) {
        Py_UCS4 code = Py_UNICODE_IS_SURROGATE(text[i]) ? '?' : text[i];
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

static const tutti_site_t *site_of(const Text &name, const Text &file, PyCodeObject &code,
                                   int offset)
{
    constexpr int BITS = 8;
    constexpr uint64_t GOLDEN_RATIO = 0x9e3779b97f4a7c15;
    static thread_local std::vector<KnownSite> sites(1 << BITS);
    uint64_t key =
        reinterpret_cast<uintptr_t>(&code) + reinterpret_cast<uintptr_t>(name.data) + offset;
    KnownSite &known = sites[key * GOLDEN_RATIO >> (64 - BITS)];
    std::string_view lines(PyBytes_AS_STRING(code.co_linetable),
                           PyBytes_GET_SIZE(code.co_linetable));

    if (known.offset != offset || known.first_line != code.co_firstlineno || known.lines != lines ||
        file != known.file || name != known.name)
        known = {{name.data, name.bytes},
                 {file.data, file.bytes},
                 std::string(lines),
                 code.co_firstlineno,
                 offset,
                 tutti_site(utf8_of(name).c_str(), utf8_of(file).c_str(),
                            PyCode_Addr2Line(&code, offset))};
    return known.site;
}

/* Every call pays for this, and the backend is compiled with little inlining. */
[[gnu::flatten]] const tutti_site_t *find_call_site()
{
    const Files *files = library_files;
    const PyThreadState *thread = files ? PyGILState_GetThisThreadState() : nullptr;
    Text name;

    for (const Frame *frame = thread ? innermost_frame(*thread) : nullptr; frame;
         frame = caller_of(*frame)) {
        PyCodeObject *code = code_of(*frame);

        /* From 3.13 a constructor returns through a stub, whose file is just its name. */
        if (!code || code->co_filename == code->co_name)
            continue;

        Text file(code->co_filename);
        if (is_among(file, files->entries)) {
            if (Text own(code->co_name); own[0] != '_' && own[0] != '<')
                name = own;
        } else if (!is_among(file, files->libraries)) {
            return site_of(name, file, *code, offset_of(*frame));
        }
    }
    return nullptr;
}

#endif

} // namespace tutti
