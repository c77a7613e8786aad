/* Gives the made-up addresses of Python lines (reports/record/record_python.h) their place in a
 * profile.
 */
#pragma once

#include "reports/builder/counts.h"
#include "reports/profile.h"
#include "reports/record/record.h"

/* The object of a code_place that python_place has made. It is the same in all processes. */
#define PYTHON_OBJECT UINT32_MAX

/* The profile's functions, plus one, by their number in one record. Zeroed, it is empty. */
struct python_names {
    ARRAY(uint32_t) functions;
};

struct code_place python_place(struct python_names *names, struct profile *profile,
                               const struct record *record, uint64_t address);

/* A row with no values. */
struct profile_cost python_row(const struct profile *profile, struct code_place place);
