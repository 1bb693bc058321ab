/* Finds the line of the Python program on whose behalf a thread has called the backend. */
#pragma once

#include <Python.h>
#include <tutti.h>

namespace tutti
{

/* Once, with the GIL: two tuples of strings, as in tutti_ccl's Terms. */
void set_library_files(PyObject *libraries, PyObject *entries);

/* It needs no GIL. Null on a thread that runs none of the program's Python. */
const tutti_site_t *find_call_site();

} // namespace tutti
