/* Runs a path a few times on made-up values, to see what differs from one turn to the next.
 *
 * Copies and sums are carried out, and any other result is a hash of its inputs. No other thread
 * runs, and the clock stands still. So a loop that walks through memory shows addresses that move,
 * one that computes shows values that change, and one that only waits shows neither. */
#pragma once

#include "isa/host/effects.h"
#include "tools/cli/spin/path.h"

/* What a value depends on, as bits. Each call that the path's own function makes is a source, and
 * so is each of its instructions that is heavy or atomic, or reads a clock. */
enum { SOURCE_OUTSIDE = 1 }; /* memory that another thread could change, or a clock */

enum trend {
    TREND_STEADY,   /* the same in each turn */
    TREND_COUNTING, /* it moves by the same step in each turn */
    TREND_CHANGING,
};

/* What one effect of one step did. */
struct observation {
    const struct step *step;
    enum effect_operation operation;
    enum trend address, result;
    enum trend carried; /* of the registers that it reads from the turn before */
    uint64_t value;     /* the last turn's; for a system call, its number */
    uint64_t sources;   /* of the result */
    uint64_t source;    /* the one that this effect is part of, or 0 */
    bool is_atomic, stores, stores_beyond_stack;
};

typedef ARRAY(struct observation) observations;

/* Replaces the observations. Returns false if some instruction cannot be read or described. */
bool rehearse(const struct path *path, observations *seen);
