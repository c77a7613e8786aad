/* Function names as users type them and as compilers decorate them. */
#pragma once

#include "reports/profile.h"

/* Returns a name or path as reports show it, with "???" for an unknown one. */
static inline const char *name_shown(const struct profile *profile, uint32_t string) {
    return string ? profile_text(profile, string) : "???";
}

/* The length of a name without the endings that change from build to build or run to run:
 * .constprop.0, .cold, [clone ...], @@VERSION, Rust's hash, and callgrind's '2. */
size_t name_stable_length(const char *name);

/* Returns the length of a name without callgrind's recursion level, as in f'2. */
size_t name_length_without_level(const char *name);

/* Whether the name is only an address, as in 0x1050 or libm.so.6+0x1050. */
bool name_is_address(const char *name);

/* A filter matches a part of the text, or as a glob the whole of it or of its last path
 * component. A NULL filter matches everything. */
bool name_passes_filter(const char *name, const char *filter);

/* How well a name matches what a user typed, from worst to best. */
enum name_match {
    NAME_DIFFERS,
    NAME_CONTAINS, /* only worth a suggestion */
    NAME_FITS_GLOB,
    NAME_UNQUALIFIED, /* but for its namespace or class */
    NAME_EQUAL,       /* but for parameters, template arguments and unstable endings */
};

enum name_match name_match(const char *name, const char *typed);
