/* Groups counts by place into counts by function. */
#pragma once

#include "reports/symbols/symbols.h"
#include "tools/host/places.h"

/* Start with `files` set and the rest zero. */
struct functions {
    const struct string_pool *files;
    ARRAY(struct symbols *) symbols; /* by file, opened when first needed */
};

/* Adds each count to the place of its function's entry, and leaves `by_function` with the largest
 * first. The vDSO is one function, and so is each file's code that no symbol covers. */
void functions_group(struct functions *functions, const struct place_counts *by_place,
                     struct place_counts *by_function);

/* Whether a place that functions_group gave is a real function's entry. */
bool functions_is_entry(struct place place);

/* Returns the name of the function that holds a place. The caller frees it. */
char *functions_name(struct functions *functions, struct place place);

void functions_free(struct functions *functions);
