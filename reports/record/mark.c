/* Everything in a bank adds up, so the costs of a stretch of time are a difference of sums. */
#include "reports/record/mark.h"

#include "reports/base/check.h"
#include "reports/base/memory.h"

#include <stdlib.h>
#include <string.h>

/* A running thread is not read all at once, so a value may seem to fall. Those that cannot truly
 * fall then stay at the mark. */
static void subtract(struct tally_level *level, uint64_t *values, size_t count, bool only_rises) {
    if (count > level->count) {
        level->values = memory_resize(level->values, count, sizeof *values);
        memset(level->values + level->count, 0, (count - level->count) * sizeof *values);
        level->count = count;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t change = values[i] - level->values[i];
        values[i] = only_rises && (int64_t)change < 0 ? 0 : change;
        level->values[i] += values[i];
    }
}

void tally_mark_advance(struct tally_mark *mark, struct bank_sums *sums) {
    const struct record_header *header = &sums->header;
    CHECK(sums->counts && sums->arcs);
    subtract(&mark->counts, sums->counts, header->block_count, false);
    if (sums->ticks)
        subtract(&mark->ticks, sums->ticks, header->block_count, false);
    subtract(&mark->cells, sums->cells, header->cell_count, false);
    subtract(&mark->arcs, (uint64_t *)sums->arcs,
             header->arc_count * (sizeof *sums->arcs / sizeof(uint64_t)), true);
    subtract(&mark->totals, sums->totals, EVENT_COUNT, true);
}

void tally_mark_free(struct tally_mark *mark) {
    free(mark->counts.values);
    free(mark->ticks.values);
    free(mark->cells.values);
    free(mark->arcs.values);
    free(mark->totals.values);
}
