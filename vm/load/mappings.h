/* Reads the kernel's list of this process's mappings. It needs /proc and a free descriptor, and
 * without them finds nothing. It needs no lock. */
#pragma once

#include "vm/base/system.h"

struct mapping {
    uint64_t start, end;
    bool executable, writable, shared;
    const char *name; /* such as "[vdso]"; a long one is cut short, and it lasts for one visit */
};

/* Visits the mappings in order of address, for as long as `visit` returns true. */
void mappings_visit(bool (*visit)(const struct mapping *mapping, void *context), void *context);
/* Finds the mapping that holds an address, but for its name. Returns whether there is one. */
bool mappings_find(uint64_t address, struct mapping *found);
