/* The patterns of --toggle-collect, --dump-before and their kin. */
#pragma once

#include "reports/base/array.h"
#include "tools/protocol/regions.h"

#include <stdbool.h>

struct pattern {
    const char *glob;
    enum trigger trigger;
    bool has_matched;
};

struct patterns {
    ARRAY(struct pattern) all;
    bool collection_given; /* --collect-atstart overrules what --toggle-collect implies */
};

/* The option's name, without its dashes; NULL for anything but a single trigger. */
const char *trigger_option(unsigned trigger);

/* The glob must outlive the patterns. Both change the settings to suit. */
void patterns_add(struct patterns *patterns, enum trigger trigger, const char *glob,
                  struct settings *settings);
void patterns_collect_at_start(struct patterns *patterns, bool collects, struct settings *settings);

/* These return the triggers whose patterns fit a name, with its parameter list or without, and mark
 * those patterns. A symbol also fits without the ending that the compiler gave to a clone. */
unsigned patterns_match(struct patterns *patterns, const char *name);
unsigned patterns_match_symbol(struct patterns *patterns, const char *name);

/* As in Valgrind, only * and ? are special: names are full of brackets. */
bool glob_fits(const char *glob, size_t glob_length, const char *text, size_t text_length);
