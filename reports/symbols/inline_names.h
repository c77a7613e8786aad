/* The name, file and line of an inlined function, which has no symbol. */
#pragma once

#include "reports/base/map.h"
#include "reports/symbols/dwarf_entry.h"

/* What has been learnt about the scopes of units. A zeroed one is ready for use. */
struct inline_names {
    ARRAY(struct unit_scopes) units;
    struct map by_unit;
};

struct declaration {
    char *name;                         /* NULL if it has none; release it with free() */
    const struct dwarf_unit *file_unit; /* whose list of files holds it; NULL if it is unknown */
    uint64_t file;
    uint32_t line;
};

struct declaration inline_names_describe(struct inline_names *names, struct dwarf_place function);
void inline_names_free(struct inline_names *names);
