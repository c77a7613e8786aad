/* An inlined function is marked in its name, so that every viewer shows the mark and keeps the
 * function apart from a real one of the same name. The name is "f (inlined)", or "f (inlined in g)"
 * where the copies in g are kept apart from the rest. */
#pragma once

#include "reports/base/memory.h"

#include <stdbool.h>
#include <string.h>

#define INLINED_MARK " (inlined)"
#define INLINED_IN_MARK " (inlined in "

/* The host may be NULL. Release the result with free(). */
static inline char *inlined_name(const char *name, const char *host) {
    return host ? memory_format("%s" INLINED_IN_MARK "%s)", name, host)
                : memory_format("%s" INLINED_MARK, name);
}

/* Returns where a name's mark begins, or NULL if it has none. */
static inline const char *inlined_mark(const char *name) {
    const char *mark = strstr(name, " (inlined");
    return mark && (!strcmp(mark, INLINED_MARK) ||
                    !strncmp(mark, INLINED_IN_MARK, strlen(INLINED_IN_MARK)))
               ? mark
               : NULL;
}
