/* The processes and threads that a page can be narrowed to. */
#pragma once

#include "reports/analysis/metric.h"

/* A thread; a process, if the tid is 0; or the whole profile, if both IDs are. */
struct html_scope {
    int32_t pid, tid;
    uint32_t name; /* string: the thread's name or the process's command */
    uint64_t cost, costliest_part;
};

struct html_scopes {
    ARRAY(struct html_scope) all; /* the costliest first, without the whole profile */
    bool lacks_some;              /* there were too many */
    bool mixes_threads;           /* a part has several, and they cannot be told apart */
};

/* Release the result's list with ARRAY_FREE. */
struct html_scopes html_scopes_find(const struct profile *profile, const struct metric *rank);

static inline bool html_scope_has(const struct html_scope *scope, int32_t pid, int32_t tid) {
    return (!scope->pid || scope->pid == pid) && (!scope->tid || scope->tid == tid);
}

/* Returns the same profile with only the scope's parts. Free only its list of parts. */
struct profile html_scope_view(const struct html_scope *scope, const struct profile *profile);
