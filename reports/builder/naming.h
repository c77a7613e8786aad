/* Gives counts their functions, files and lines, which makes them a part of a profile. */
#pragma once

#include "reports/builder/counts.h"
#include "reports/builder/inlining.h"
#include "reports/builder/objects.h"
#include "reports/profile.h"

/* Appends to the part, and frees the counts. Functions that have no address, such as an
 * interpreter's, can be added with profile_add_cost. The part is not normalized. Lists the objects
 * whose inlined code can be known. */
void name_counts(struct profile *profile, struct profile_part *part, struct counts *counts,
                 struct objects *objects, inlining_objects *with_inlined);
