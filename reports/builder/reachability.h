/* Answers many questions of the form "may this function run inside a call to one of those?". */
#pragma once

#include "reports/profile.h"

struct reach_point {
    uint64_t question; /* numbers count from 0 */
    uint32_t function;
    bool *answer; /* of a goal; it is set if the goal is reached */
};

typedef ARRAY(struct reach_point) reach_points;

/* A goal is reached if a chain of the part's calls leads to it from a start of the same question,
 * or if it is such a start. The part must be normalized. Sorts both lists. */
void reachability_answer(const struct profile *profile, const struct profile_part *part,
                         reach_points *starts, reach_points *goals);
