/* Finds the share of a JIT's unnamed code, and whose JIT it is; see unnamed_code.h. */
#include "reports/analysis/unnamed_code.h"

#include <fnmatch.h>
#include <string.h>

enum { COSTLY_PERCENT = 5 };

#define UNNAMED_PREFIX "[anon]+0x"

/* Each is known by a pattern for the path of an object that ran. */
static const struct {
    const char *object, *advice;
} RUNTIMES[] = {
    {"*/node", "run node with --perf-basic-prof"},
    {"*/nodejs", "run node with --perf-basic-prof"},
    {"*/libnode.so*", "run node with --perf-basic-prof"},
    {"*/libjvm.so", "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"},
    {"*/libcoreclr.so", "run .NET with DOTNET_PerfMapEnabled=1 in its environment"},
};

/* Returns 0 unless some function is unnamed, without looking at any cost. */
static double unnamed_percent(const struct profile *profile) {
    bool *is_unnamed = memory_allocate(profile->functions.count + 1, sizeof *is_unnamed);
    bool has_any = false;
    for (size_t i = 0; i < profile->functions.count; i++) {
        const char *name = profile_text(profile, profile->functions.items[i].name);
        has_any |= is_unnamed[i] = !strncmp(name, UNNAMED_PREFIX, strlen(UNNAMED_PREFIX));
    }
    int cycles = profile_find_event(profile, "Cycles");
    size_t event = cycles < 0 ? 0 : (size_t)cycles;
    double unnamed = 0, total = 0;
    for (size_t i = 0; has_any && i < profile->parts.count; i++) {
        const struct profile_part *part = profile->parts.items[i];
        total += (double)part->totals[event];
        ARRAY_EACH (const struct profile_cost, cost, &part->costs) {
            if (is_unnamed[cost->function])
                unnamed += (double)profile_value(profile, cost->values, event);
        }
    }
    free(is_unnamed);
    return total > 0 ? 100 * unnamed / total : 0;
}

/* Returns NULL if no known runtime ran. */
static char *advice_for(const struct profile *profile) {
    char *advice = NULL;
    uint32_t last_object = 0;
    ARRAY_EACH (const struct profile_function, function, &profile->functions) {
        for (size_t i = 0; function->object != last_object && i < LENGTH_OF(RUNTIMES); i++)
            if (!fnmatch(RUNTIMES[i].object, profile_text(profile, function->object), 0) &&
                !(advice && strstr(advice, RUNTIMES[i].advice)))
                memory_append(&advice, "%s%s", advice ? ", and " : "", RUNTIMES[i].advice);
        last_object = function->object;
    }
    return advice;
}

void unnamed_code_add_notice(struct profile *profile) {
    double percent = unnamed_percent(profile);
    char *advice = percent < COSTLY_PERCENT ? NULL : advice_for(profile);
    if (!advice)
        return;
    char *text = memory_format(
        "%.0f%% of the cost is in code that a JIT made and did not name; to name it, %s", percent,
        advice);
    profile_add_notice(profile, text);
    free(text);
    free(advice);
}
