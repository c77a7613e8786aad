/* Matches the names of functions and regions; see patterns.h. */
#include "tools/regions/patterns.h"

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
    ARRAY_PUSH(&patterns->all, (struct pattern){glob, trigger});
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

/* A clone such as "f(int) [clone .part.0]" keeps its full name, or f would toggle twice. */
static size_t length_without_parameters(const char *name, size_t length) {
    const char *at = strrchr(name, ')');
    if (!at || strpbrk(at, "[:."))
        return length;
    for (int depth = 0; at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (!depth)
            return (size_t)(at - name);
    }
    return length;
}

unsigned patterns_match(const struct patterns *patterns, const char *name) {
    size_t length = strlen(name), short_length = length_without_parameters(name, length);
    unsigned triggers = 0;
    ARRAY_EACH (const struct pattern, pattern, &patterns->all) {
        size_t glob_length = strlen(pattern->glob);
        if (glob_fits(pattern->glob, glob_length, name, length) ||
            (short_length < length && glob_fits(pattern->glob, glob_length, name, short_length)))
            triggers |= pattern->trigger;
    }
    return triggers;
}
