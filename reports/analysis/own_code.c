/* Tells whose a function is by its object and file; see own_code.h. */
#include "reports/analysis/own_code.h"

#include "reports/base/text.h"

#include <fnmatch.h>
#include <string.h>

enum { FARTHEST_CALLER = 200, LEAST_PERCENT = 10 };

static bool fits_any(const char *text, const char *const *globs) {
    while (*globs && fnmatch(*globs, text, 0) != 0)
        globs++;
    return *globs != NULL;
}

static bool is_system_object(const char *path) {
    static const char *const globs[] = {"libc.*",      "libc-*",  "ld-*",       "libpthread[.-]*",
                                        "libstdc++.*", "libc++*", "libgcc_s.*", "libm.*",
                                        "\\[vdso]",    NULL};
    return fits_any(text_base_name(path), globs);
}

static bool is_python(const struct profile *profile, const struct profile_function *function) {
    return !strcmp(profile_text(profile, function->object), PYTHON_OBJECT_NAME);
}

/* Every interpreter imports the package "encodings" as it starts, from its standard library.
 * Returns that library's folder with its last slash, allocated, or NULL. */
static char *standard_library(const struct profile *profile) {
    ARRAY_EACH (const struct profile_function, function, &profile->functions) {
        const char *file = profile_text(profile, function->file);
        const char *found = strstr(file, "/encodings/aliases.py");
        if (found && is_python(profile, function))
            return memory_format("%.*s/", (int)(found - file), file);
    }
    return NULL;
}

static bool is_script_file(const struct profile *profile, const char *file, const char *library) {
    static const char *const installed[] = {"*/site-packages/*", "*/dist-packages/*",
                                            "*/lib*/python3.*/*", "/etc/python3*", NULL};
    /* Generated code, as of a named tuple, has the same file name as the text after -c. */
    if (!strcmp(file, "<string>"))
        return fnmatch("*python* -*c *", profile_text(profile, profile->command), 0) == 0;
    if (!*file || *file == '<')
        return !strcmp(file, "<stdin>");
    return !fits_any(file, installed) && !(library && !strncmp(file, library, strlen(library)));
}

uint8_t *classify_functions(const struct profile *profile) {
    uint8_t *owners = memory_allocate(profile->functions.count + 1, sizeof *owners);
    char *library = standard_library(profile);
    struct map known = {0}; /* from an object, and the file if that is Python */
    for (size_t i = 0; i < profile->functions.count; i++) {
        const struct profile_function *function = &profile->functions.items[i];
        uint32_t file = is_python(profile, function) ? function->file : 0;
        uint32_t owner = map_get(&known, function->object, file);
        if (owner == MAP_ABSENT) {
            owner = is_script_file(profile, profile_text(profile, file), library) ? CODE_SCRIPT
                    : is_system_object(profile_text(profile, function->object))   ? CODE_SYSTEM
                                                                                  : CODE_OTHER;
            map_set(&known, function->object, file, owner);
        }
        owners[i] = (uint8_t)owner;
    }
    map_free(&known);
    free(library);
    return owners;
}

static bool is_own_place(const struct profile *profile, const struct profile_function *function,
                         const char *library) {
    static const char *const objects[] = {
        "/usr/*",       "/lib*",         "/bin/*",       "/sbin/*",         "\\[*",
        "*-packages/*", "*/bin/python*", "*/libpython*", "*/lib-dynload/*", NULL};
    static const char *const files[] = {"/usr/include/*", "/usr/lib*",       "/usr/share/*",
                                        "/rustc/*",       "*/src/runtime/*", NULL};
    const char *file = profile_text(profile, function->file);
    const char *object = profile_text(profile, function->object);
    if (is_python(profile, function))
        return is_script_file(profile, file, library);
    return !fits_any(object, objects) && !is_system_object(object) && !fits_any(file, files);
}

bool *list_own_functions(const struct profile *profile, const bool *is_asked) {
    bool *is_own = memory_allocate(profile->functions.count + 1, sizeof *is_own);
    char *library = standard_library(profile);
    struct map known = {0}; /* from an object and a file */
    for (size_t i = 0; i < profile->functions.count; i++) {
        const struct profile_function *function = &profile->functions.items[i];
        uint32_t answer = is_asked[i] ? map_get(&known, function->object, function->file) : false;
        if (answer == MAP_ABSENT) {
            answer = is_own_place(profile, function, library);
            map_set(&known, function->object, function->file, answer);
        }
        is_own[i] = answer;
    }
    map_free(&known);
    free(library);
    return is_own;
}

struct trace {
    const struct call_graph *graph;
    const uint8_t *owners;
    size_t metric;
    uint64_t least; /* of a cost that is worth following */
    uint32_t path[FARTHEST_CALLER];
    size_t depth;
    ARRAY(struct own_caller) found;
};

static void blame(struct trace *trace, uint32_t function, uint64_t cost) {
    ARRAY_EACH (struct own_caller, caller, &trace->found) {
        if (caller->function == function) {
            caller->cost += cost;
            return;
        }
    }
    ARRAY_PUSH(&trace->found, (struct own_caller){function, cost});
}

static bool is_on_path(const struct trace *trace, uint32_t function) {
    for (size_t i = 0; i < trace->depth; i++)
        if (trace->path[i] == function)
            return true;
    return false;
}

/* Follows a cost from a function up to its callers, and returns how much of it has been blamed.
 * Once a function outside the system's libraries has been passed, only the script can be blamed. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is at most FARTHEST_CALLER
static uint64_t climb(struct trace *trace, uint32_t node, uint64_t cost, bool needs_script) {
    const struct call_graph *graph = trace->graph;
    uint64_t left = cost, blamed = 0;
    trace->path[trace->depth++] = node;
    for (uint32_t i = graph->callers.first[node]; i < graph->callers.first[node + 1]; i++) {
        const struct call_edge *edge = &graph->edges.items[graph->callers.edges[i]];
        /* At worst, all that the other callers spent here was the cost that is being followed. */
        uint64_t others =
            cost_subtract(graph->nodes[node].inclusive[trace->metric], edge->costs[trace->metric]);
        uint64_t certain = cost_min(left, cost_subtract(cost, others)), above = 0;
        if (certain <= trace->least || is_on_path(trace, edge->caller))
            continue;
        left -= certain;
        enum code_owner owner = trace->owners[edge->caller];
        if (owner != CODE_SCRIPT && trace->depth < FARTHEST_CALLER)
            above = climb(trace, edge->caller, certain, needs_script || owner == CODE_OTHER);
        if (owner == CODE_SCRIPT || (owner == CODE_OTHER && !needs_script)) {
            blame(trace, edge->caller, certain - above);
            above = certain;
        }
        blamed += above;
    }
    trace->depth--;
    return blamed;
}

static int compare_callers(const void *left, const void *right) {
    const struct own_caller *a = left, *b = right;
    return a->cost != b->cost ? COMPARE(b->cost, a->cost) : COMPARE(a->function, b->function);
}

struct own_callers find_own_callers(const struct analysis *analysis, const uint8_t *owners,
                                    uint32_t function, size_t metric) {
    uint64_t cost = analysis->graph.nodes[function].self[metric];
    struct trace trace = {&analysis->graph, owners, metric, .least = cost / 100 * LEAST_PERCENT};
    climb(&trace, function, cost, false);
    ARRAY_SORT(&trace.found, compare_callers);
    struct own_callers callers = {0};
    ARRAY_EACH (const struct own_caller, caller, &trace.found) {
        if (caller->cost > trace.least && callers.count < MOST_OWN_CALLERS)
            callers.items[callers.count++] = *caller;
    }
    ARRAY_FREE(&trace.found);
    return callers;
}
