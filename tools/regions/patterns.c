/* Matches the names of functions and regions; see patterns.h. */
#include "tools/regions/patterns.h"

#include "reports/analysis/names.h"

#include <string.h>

const char *trigger_option(unsigned trigger) {
    switch (trigger) {
    case TRIGGER_TOGGLE:
        return "toggle-collect";
    case TRIGGER_DUMP_BEFORE:
        return "dump-before";
    case TRIGGER_ZERO_BEFORE:
        return "zero-before";
    case TRIGGER_DUMP_AFTER:
        return "dump-after";
    default:
        return NULL;
    }
}

void patterns_add(struct patterns *patterns, enum trigger trigger, const char *glob,
                  struct settings *settings) {
    ARRAY_PUSH(&patterns->all, (struct pattern){glob, trigger, false});
    settings->regions.has_triggers = true;
    if (trigger == TRIGGER_TOGGLE && !patterns->collection_given)
        settings->regions.starts_paused = true;
}

void patterns_collect_at_start(struct patterns *patterns, bool collects,
                               struct settings *settings) {
    patterns->collection_given = true;
    settings->regions.starts_paused = !collects;
}

/* After a mismatch it is enough to let the latest star take one more character, so this never
 * backtracks further. */
bool glob_fits(const char *glob, size_t glob_length, const char *text, size_t text_length) {
    size_t at = 0, after_star = 0, star_took_up_to = 0;
    for (size_t done = 0; done < text_length;) {
        if (at < glob_length && glob[at] == '*') {
            after_star = ++at;
            star_took_up_to = done;
        } else if (at < glob_length && (glob[at] == '?' || glob[at] == text[done])) {
            at++;
            done++;
        } else if (after_star) {
            at = after_star;
            done = ++star_took_up_to;
        } else {
            return false;
        }
    }
    while (at < glob_length && glob[at] == '*')
        at++;
    return at == glob_length;
}

static bool pattern_fits(const char *glob, const char *name, size_t length, size_t short_length) {
    size_t glob_length = strlen(glob);
    return glob_fits(glob, glob_length, name, length) ||
           (short_length < length && glob_fits(glob, glob_length, name, short_length));
}

/* Looks only at so many characters of the name. */
static unsigned match(struct patterns *patterns, const char *name, size_t length) {
    size_t short_length = name_length_without_parameters(name, length);
    unsigned triggers = 0;
    ARRAY_EACH (struct pattern, pattern, &patterns->all) {
        if (pattern_fits(pattern->glob, name, length, short_length)) {
            pattern->has_matched = true;
            triggers |= pattern->trigger;
        }
    }
    return triggers;
}

unsigned patterns_match(struct patterns *patterns, const char *name) {
    return match(patterns, name, strlen(name));
}

unsigned patterns_match_symbol(struct patterns *patterns, const char *name) {
    size_t length = name_source_length(name);
    return patterns_match(patterns, name) | (name[length] ? match(patterns, name, length) : 0);
}
