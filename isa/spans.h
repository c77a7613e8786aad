/* Finds the accesses of a block that need no probe, because others cover them. It is the part of
 * isa_cover_accesses that all instruction sets share.
 *
 * A span of bytes that is no longer than a line lies within the lines of its two ends. So once two
 * such ends have been probed, through a register that has not changed, any access between them is
 * known to hit. On the stack it matters little which instruction is blamed for a miss, so there the
 * ends may also come later: a run of pushes has just two probes. */
#pragma once

#include "isa/isa.h"

struct span_end {
    int64_t offset;
    struct isa_instruction *instruction;
    unsigned access;
};

struct span {
    struct span_end low, high;
};

static inline void span_cover(struct span_end end) {
    end.instruction->covered |= 1U << end.access;
}

static inline bool span_same_access(struct span_end a, struct span_end b) {
    return a.instruction == b.instruction && a.access == b.access;
}

/* Returns false if the access is too far away to join the span. */
static inline bool span_join(struct span *span, struct span added, bool is_stack) {
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): see `known`
    bool lowers = added.low.offset<span->low.offset, raises = added.high.offset> span->high.offset;
    struct span joined = {lowers ? added.low : span->low, raises ? added.high : span->high};
    if (joined.high.offset - joined.low.offset > 1 << LINE_SHIFT)
        return false;
    if (!lowers && !raises)
        span_cover(added.low);
    else if (is_stack && lowers != raises && !span_same_access(span->low, span->high))
        span_cover(lowers ? span->low : span->high);
    *span = joined;
    return true;
}
