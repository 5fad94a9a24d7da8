/* A connector with Python and numpy, which can be imported only once in a process. */
#include <Python.h>

#include "../libraries/expect.h"

UNMOOR_CONNECTOR("numpy");
UNMOOR_ISOLATE();

static const char script[] = "import numpy\n"
                             "matrix = numpy.arange(10000.0).reshape(100, 100) % 7 + 100 * numpy.eye(100)\n"
                             "assert numpy.allclose(matrix @ numpy.linalg.inv(matrix), numpy.eye(100))\n";

static int work(void) {
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    /* It would otherwise take the library of whichever Python is on the path. */
    PyConfig_SetBytesString(&config, &config.home, PREFIX);
    EXPECT(!PyStatus_Exception(Py_InitializeFromConfig(&config)));
    return PyRun_SimpleString(script);
}

UNMOOR_EXERCISE(work);
