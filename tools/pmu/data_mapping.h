/* Finds the mapping that a sampled data address lies in, so that perf can name the variable. */
#pragma once

#include "reports/perf_data/perf_data.h"
#include "reports/record/record.h"

#include <limits.h>

/* The mapping's path points into the buffer. Where nothing is known, it is the address's page. */
struct perf_mapping data_mapping_find(const struct record *record, uint64_t address,
                                      char path[PATH_MAX]);

/* A module as an executable mapping, with its path in the same way. */
struct perf_mapping data_mapping_of_module(const struct record *record, uint32_t index,
                                           char path[PATH_MAX]);
