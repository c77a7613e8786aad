/* How a recording names the made-up addresses of Python functions (record_python.h).
 *
 * perf takes such names only from /tmp/perf-PID.map, which has no lines and does not travel with
 * the recording. So the recording also has a mapping for each function, with the names in its path.
 * It lies at a distance from the function, where perf never looks. */
#pragma once

#include "reports/profile.h"
#include "reports/record/record_python.h"

#define PERF_PYTHON_DISTANCE (UINT64_C(1) << 57)
/* The path goes on with the function's name, the separator and its file. */
#define PERF_PYTHON_PREFIX PYTHON_OBJECT_NAME " "
#define PERF_PYTHON_SEPARATOR " in "
