/* Function names as users type them and as compilers decorate them. */
#pragma once

#include "reports/profile.h"

/* Returns a name or path as reports show it, with "???" for an unknown one. */
static inline const char *name_shown(const struct profile *profile, uint32_t string) {
    return string ? profile_text(profile, string) : "???";
}

/* The length of a name without the endings that change from build to build or run to run:
 * .constprop.0, .cold, [clone ...], @@VERSION, Rust's hash, callgrind's '2, and the mark of an
 * inlined function. */
size_t name_stable_length(const char *name);

/* The length of "Class::{slot 3}" in the name of a stripped method, which goes on with a space and
 * an address; 0 for other names. */
size_t name_slot_length(const char *name);

/* The length of the name that all copies of a function share: the stable one, or a method's slot.
 */
size_t name_source_length(const char *name);

/* Shortens a length so that it leaves out the parameter list, if that part of the name ends in one.
 */
size_t name_length_without_parameters(const char *name, size_t length);

/* Returns the length of a name without callgrind's recursion level, as in f'2. */
size_t name_length_without_level(const char *name);

/* Whether the name ends in an address, as 0x1050 and libm.so.6+0x1050 do. */
bool name_is_address(const char *name);

/* A filter matches a part of the text, or as a glob the whole of it or of its last path
 * component. A NULL filter matches everything. */
bool name_passes_filter(const char *name, const char *filter);
/* The same, but a glob may also fit a function's name without its clone's ending or parameters. */
bool name_function_passes_filter(const char *name, const char *filter);

/* How well a name matches what a user typed, from worst to best. */
enum name_match {
    NAME_DIFFERS,
    NAME_CONTAINS, /* only worth a suggestion */
    NAME_FITS_GLOB,
    NAME_UNQUALIFIED, /* but for its namespace or class */
    NAME_EQUAL,       /* but for parameters, template arguments and unstable endings */
};

enum name_match name_match(const char *name, const char *typed);
