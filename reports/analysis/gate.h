/* The gate: limits on how much a cost may grow from the old profile to the new one.
 *
 * A limit applies to the whole run, or to each function and region that it names. Applying it to
 * one of those gives a verdict. */
#pragma once

#include "reports/analysis/comparison.h"
#include "reports/analysis/remarks.h"

struct limit {
    const char *event, *percent; /* as typed */
    const char *name;            /* of functions or regions; NULL for the whole run */
    bool is_per_call;
    uint64_t billionths; /* of the old cost */
};

struct verdict {
    const struct limit *limit;
    const char *function, *region; /* at most one is not NULL */
    uint64_t costs[SIDES];
    uint64_t calls[SIDES]; /* not 0 if the limit is per call */
};

struct gate {
    ARRAY(struct limit) limits;
    ARRAY(struct verdict) verdicts;
};

/* Adds limits of the form EVENT[/call][@NAME]=PCT, which commas separate. Returns false if the list
 * is malformed. */
bool gate_add_limits(struct gate *gate, const char *list);

/* Adds a limit's verdicts, and warns of what it names but cannot apply to. The comparison must be
 * inclusive, complete and have the limit's event; it is only built if the limit has a name. Returns
 * NULL, or an allocated reason why the limit cannot be judged. */
char *gate_apply(struct gate *gate, const struct limit *limit, const struct comparison *functions,
                 struct remarks *warnings);

bool verdict_fails(const struct verdict *verdict);

/* Warns of limits that are tighter than their events vary between runs of one program. */
void remark_on_tight_limits(const struct gate *gate, const struct profile *old,
                            const struct profile *new, struct remarks *warnings);
