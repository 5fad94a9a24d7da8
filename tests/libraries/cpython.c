/* pkg-config: python3-embed
 * Work: an interpreter with an extension module, a thread and an exception */
#include <Python.h>

#include "expect.h"

UNMOOR_CONNECTOR("cpython");

static const char script[] = "import _json, _thread\n"
                             "done = _thread.allocate_lock()\n"
                             "done.acquire()\n"
                             "_thread.start_new_thread(done.release, ())\n"
                             "done.acquire()\n"
                             "assert _json.scanstring('\"a\"', 1) == ('a', 3)\n"
                             "try:\n"
                             "    _json.scanstring(None, 1)\n"
                             "except TypeError:\n"
                             "    pass\n";

static int work(void) {
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    config.site_import = 0;
    /* It would otherwise take the library of whichever Python is on the path. */
    PyConfig_SetBytesString(&config, &config.home, PREFIX);
    EXPECT(!PyStatus_Exception(Py_InitializeFromConfig(&config)));
    EXPECT(PyRun_SimpleString(script) == 0);
    return Py_FinalizeEx();
}

UNMOOR_EXERCISE(work);
