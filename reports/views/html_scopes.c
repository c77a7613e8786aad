/* Groups a profile's parts by process and by thread; see html_scopes.h. */
#include "reports/views/html_scopes.h"

#include <string.h>

/* Each scope adds its own costs and stacks to the page. After the first few, it must be worth it.
 */
enum { FIRST_SCOPES = 16, MOST_SCOPES = 96, LEAST_PART = 100 };

/* A process that went on to another program is named after the costlier one. */
static void add_part(struct html_scopes *scopes, struct map *known, struct html_scope part) {
    uint32_t index =
        map_intern(known, (uint32_t)part.pid, (uint32_t)part.tid, (uint32_t)scopes->all.count);
    if (index >= scopes->all.count)
        ARRAY_PUSH(&scopes->all, (struct html_scope){.pid = part.pid, .tid = part.tid});
    struct html_scope *scope = &scopes->all.items[index];
    scope->cost = cost_add(scope->cost, part.cost);
    if (part.cost >= scope->costliest_part) {
        scope->costliest_part = part.cost;
        scope->name = part.name;
    }
}

/* Whether the part mixes processes, or threads. */
static bool has_several(const struct profile_part *part, enum subtotal_kind kind) {
    const struct profile_subtotal *first = NULL;
    ARRAY_EACH (const struct profile_subtotal, subtotal, &part->subtotals) {
        if (subtotal->kind != kind)
            continue;
        if (first && (first->pid != subtotal->pid || first->tid != subtotal->tid))
            return true;
        first = subtotal;
    }
    return false;
}

static int compare_scopes(const void *left, const void *right) {
    const struct html_scope *a = left, *b = right;
    return a->cost != b->cost ? COMPARE(b->cost, a->cost)
           : a->tid != b->tid ? COMPARE(a->tid, b->tid)
                              : COMPARE(a->pid, b->pid);
}

static uint64_t cost_of(const struct profile *profile, struct profile_part *part,
                        const struct metric *rank) {
    struct profile view = *profile;
    view.parts.items = &part;
    view.parts.count = 1;
    return metric_total(&view, rank);
}

/* Leaves out a scope that is the whole profile, and a thread that is the whole of its process. */
static void drop_repeats(struct html_scopes *scopes) {
    struct map threads_by_pid = {0};
    size_t processes = 0, kept = 0;
    ARRAY_EACH (const struct html_scope, scope, &scopes->all) {
        uint32_t threads = map_intern(&threads_by_pid, (uint32_t)scope->pid, 0, 0);
        map_set(&threads_by_pid, (uint32_t)scope->pid, 0, threads + (scope->tid != 0));
        processes += !scope->tid;
    }
    ARRAY_EACH (const struct html_scope, scope, &scopes->all) {
        if (scope->tid ? map_get(&threads_by_pid, (uint32_t)scope->pid, 0) > 1 : processes > 1)
            scopes->all.items[kept++] = *scope;
    }
    scopes->all.count = kept;
    map_free(&threads_by_pid);
}

struct html_scopes html_scopes_find(const struct profile *profile, const struct metric *rank) {
    struct html_scopes scopes = {0};
    struct map known = {0};
    ARRAY_EACH (struct profile_part *const, each, &profile->parts) {
        struct profile_part *part = *each;
        uint64_t cost = cost_of(profile, part, rank);
        scopes.mixes_threads |= has_several(part, SUBTOTAL_THREAD);
        if (part->pid && !has_several(part, SUBTOTAL_PROCESS))
            add_part(&scopes, &known,
                     (struct html_scope){part->pid, 0, part->command, .cost = cost});
        if (part->tid)
            add_part(&scopes, &known,
                     (struct html_scope){part->pid, part->tid, part->name, .cost = cost});
    }
    map_free(&known);
    drop_repeats(&scopes);
    ARRAY_SORT(&scopes.all, compare_scopes);
    uint64_t least = metric_total(profile, rank) / LEAST_PART;
    size_t kept = cost_min(scopes.all.count, FIRST_SCOPES);
    while (kept < cost_min(scopes.all.count, MOST_SCOPES) && scopes.all.items[kept].cost >= least)
        kept++;
    scopes.lacks_some = kept < scopes.all.count;
    scopes.all.count = kept;
    return scopes;
}

struct profile html_scope_view(const struct html_scope *scope, const struct profile *profile) {
    struct profile view = *profile;
    memset(&view.parts, 0, sizeof view.parts);
    ARRAY_EACH (struct profile_part *const, part, &profile->parts) {
        if (html_scope_has(scope, (*part)->pid, (*part)->tid))
            ARRAY_PUSH(&view.parts, *part);
    }
    return view;
}
