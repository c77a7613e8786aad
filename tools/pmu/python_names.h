/* Names the Python functions in samples, in the two ways that reports/perf_data/perf_python.h
 * describes. */
#pragma once

#include "reports/perf_data/perf_data.h"
#include "reports/record/record.h"

#include <limits.h>

/* `function` is an index into the record's python_functions. */
struct perf_mapping python_names_mapping(const struct record *record, uint32_t function,
                                         char path[PATH_MAX]);

/* Appends to the process's perf map, if that is possible: only perf's names depend on it. */
void python_names_tell_perf(const struct record *record, uint32_t function);
