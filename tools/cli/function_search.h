/* Helps report, annotate and diff to find the functions that a user has named. */
#pragma once

#include "reports/analysis/hot_spots.h"
#include "reports/analysis/suggestions.h"

/* What to say when there is nothing to suggest. */
#define NO_SUCH_FUNCTION "it may have been inlined, or never ran"

/* A profile has one name for each function, but the linker may have given it more. This looks in
 * the profile's objects for those that match what was typed, adds them to the analysis, and tells
 * the user. Does nothing if nothing was typed. */
void function_search_other_names(struct analysis *analysis, const char *typed);

/* Whether any function that ran passes this filter. Offers them all as suggestions if not. */
bool function_search_finds_any(const struct analysis *analysis, struct suggestions *filter);
