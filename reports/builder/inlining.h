/* Makes the inlined code of a finished part into functions, as reports/inlined.h describes them.
 * The totals stay as they are, and so do the calls into real functions. */
#pragma once

#include "reports/profile.h"
#include "reports/symbols/symbols.h"

struct object_symbols {
    uint32_t path; /* a string of the profile */
    struct symbols *symbols;
};

/* Objects that have inlined code. */
typedef ARRAY(struct object_symbols) inlining_objects;

/* The part is normalized before and after. Objects that a run of so many instructions is too short
 * for (see symbols.h) are taken off the list, and named in a note. */
void separate_inlined(struct profile *profile, struct profile_part *part, inlining_objects *objects,
                      uint64_t instructions);
