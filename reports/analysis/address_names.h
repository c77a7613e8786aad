/* Lets two profiles agree on the functions that either knows only by address.
 *
 * One profile may know more names than the other: it was made with a debug file at hand, say, or by
 * a release that reads more sources. And a rebuild moves a method, but leaves it in its slot. */
#pragma once

#include "reports/profile.h"

/* What a profile can tell another about its names. */
struct address_names {
    const struct profile *profile;
    struct string_pool keys;
    struct map by_name;  /* functions by "Class::{slot 3}", by "lib.so+0x1050" and by both */
    struct map by_entry; /* functions that have a real name, by build and address */
};

void address_names_build(struct address_names *names, const struct profile *profile);
void address_names_free(struct address_names *names);

struct shared_name {
    const char *name; /* it need not end after its length */
    size_t length;
    const char *file;
};

/* Returns the name under which to compare a function of one profile with those of the other. The
 * function's own name must be an address. */
struct shared_name address_names_share(struct address_names *other, const struct profile *profile,
                                       const struct profile_function *function);
