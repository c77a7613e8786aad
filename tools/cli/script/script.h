/* What the parts of simprof script share. */
#pragma once

#include "reports/perf_data/frame_symbols.h"

/* Ends simprof with a message if the recording cannot be read. "-" is standard input. */
struct perf_data *script_open(const char *path);

/* Warns of lost symbols, frees both, and returns the exit status, given that stdout may have
 * failed. */
int script_finish(struct perf_data *data, struct frame_symbols *symbols);

/* Prints every sample as perf script does. Returns the exit status. */
int script_print(struct perf_data *data, bool with_call_chains, bool with_inlined);
