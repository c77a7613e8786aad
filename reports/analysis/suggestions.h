/* Picks the function names that a user may have meant, when a pattern has matched none. */
#pragma once

#include <stddef.h>

enum { MOST_SUGGESTIONS = 3 };

/* Set `typed` and zero the rest. */
struct suggestions {
    const char *typed; /* a name or a glob */
    size_t count;
    struct suggestion {
        char *name;
        size_t distance;
    } nearest[MOST_SUGGESTIONS];
};

/* Of names that are equally near, the ones that were offered first are kept. */
void suggestions_offer(struct suggestions *suggestions, const char *name);

/* Returns "did you mean A or B?", or a copy of the other text if no name was near. The result is
 * allocated, and all else is freed. */
char *suggestions_finish(struct suggestions *suggestions, const char *otherwise);
