/* How a file's call graph differs from the true one, so that KCachegrind shows true costs.
 *
 * KCachegrind takes a function's inclusive cost to be the sum of the calls into it. That fails in
 * three ways, and the file makes up for each:
 *
 * - It hides the costs of functions in a cycle. So a call to f that closes a cycle (cycle_cuts.h)
 *   goes to an empty function, "f [cut]", and f is called instead by "(cut calls)".
 * - It overlooks what a function cost at the start of a thread, unless nothing calls the function.
 *   So the calls to such a function are cut too, which leaves it a root.
 * - It merges functions whose name, file and object are equal but for their folders. So these are
 *   named "f [in PLACE]". A Python module's code is always named "DOTTED.NAME [module]".
 *
 * A header line announces all this, and our reader undoes it. */
#pragma once

#include "reports/analysis/cycle_cuts.h"

#define VIEWER_NOTE_KEY "Call graph"
#define VIEWER_NOTE_VALUE "cut for viewers"

#define VIEWER_CUT_MARK " [cut]"

/* The function that makes the cut calls. No real object has such a name. */
#define VIEWER_CALLER_NAME "(cut calls)"
#define VIEWER_CALLER_OBJECT "[simprof]"

struct viewer_name {
    char *replacement, *ending; /* either may be NULL */
};

struct viewer_graph {
    struct cycle_cuts cuts;
    struct viewer_name *names; /* by function */
    size_t function_count;
};

/* Prepares the graph of one part, or with NULL of all parts, so that their files can be opened
 * together. Returns NULL for a profile whose calls do not add up to inclusive costs, such as
 * callgrind's own, which is written as it is. */
struct viewer_graph *viewer_graph_create(const struct profile *profile,
                                         const struct profile_part *only);
void viewer_graph_destroy(struct viewer_graph *graph);

/* Returns the true name for one in a file with the header line. May shorten the text. */
const char *viewer_true_name(char *name);
