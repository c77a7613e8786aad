/* The rates that bursts teach to a thread's blocks.
 *
 * Each site that has a miss or a mispredict in a burst gets sums of those outcomes, and its block
 * gets a sum of its executions. A rate is the one sum over the other. As new executions are added,
 * all of a block's sums shrink, so that its rates follow the program. Blocks that no
 * burst has seen take the rates of the rare blocks that bursts saw for the first time. */
#pragma once

#include "tools/model/random.h"
#include "tools/sim/blocks.h"

enum {
    SUM_ONE = 64, /* sums are in fixed point, so that they can shrink */
    RATE_BUCKET_BITS = 18,
    MOST_RATED_SITES = 1 << 20,
    MOST_OUTER_SITES = 1 << 17,
    UNLEARNED_OUTCOMES = 1 << 10,
    FAMILIARITIES = 9, /* none, and then one for each factor of four in the executions seen */
    SCATTERINGS = 3,
    RECENT_REGIONS = 16,
    SMALL_L2_SET_BITS = L2_MAX_SET_BITS - FOLLOWED_LINE_BITS,
    WHOLE = 1 << 12, /* the unit of shares and corrections */
};

/* The first three are the kinds of access, in their order. */
enum site_kind { SITE_CONDITIONAL = ACCESS_KINDS, SITE_INDIRECT, SITE_KINDS };

enum sum {
    SUM_EVENTS,
    SUM_LAST_MISSES,
    SUM_L2_MISSES,
    SUM_WALKS,
    SUM_TICKS,
    SUM_NEAR_TICKS, /* the parts of those that are for misses of each depth */
    SUM_FAR_TICKS,
    SUM_FAR_MISSES,
    SUM_COUNT
};

/* Outcomes by how long they take. A near miss is served by L3, and a far one waits for memory. */
enum depth { DEPTH_SHALLOW, DEPTH_NEAR, DEPTH_FAR, DEPTHS };

/* A miss in a page that the kernel has just zeroed is far too, and only has a low price. */
static inline bool is_far(struct outcome outcome) {
    return outcome.source == SOURCE_MEMORY || outcome.flags & OUTCOME_EVICTED;
}

/* The event that each sum before the ticks counts. A branch has only the first. */
extern const uint8_t events_of_sums[SITE_KINDS][SUM_TICKS];

static inline unsigned event_sums_of(unsigned kind) {
    return kind < ACCESS_KINDS ? SUM_TICKS : 1;
}

/* Links are indices into the sites, and 0 ends a chain. */
struct site_sums {
    uint32_t key; /* the site; a string's is marked, and has its class of size too */
    uint32_t next_in_bucket, next_in_block;
    uint32_t block : 28, kind : 4;
    uint64_t of[SUM_COUNT];
    uint32_t new_events[DEPTHS]; /* in this burst */
    uint32_t outer;              /* its index among the outer_sites, or 0, which is never heavy */
    uint64_t lines;              /* of a string, which is in no block's chain */
};

/* What far_misses.c keeps for a data site that has missed L2. */
struct outer_site {
    struct miss_price {
        uint16_t ticks;       /* 0 if unknown */
        uint16_t timed;       /* how many misses that rests on */
    } prices[2][SCATTERINGS]; /* by whether the miss is far, and how scattered the site is */
    /* Uses of followed lines in bursts: near misses that the small L2 had too, those that it did
     * not, and misses that it alone had. */
    uint8_t foreseen, unforeseen, invented;
    uint8_t strays; /* a bit for each of its last followed lines */
    bool is_heavy;
};

struct block_sums {
    uint64_t counted; /* its count outside gaps, when that was last looked at */
    uint32_t executions;
    uint32_t first_site : 31;
    bool has_cost : 1; /* for gaps */
};

struct rates {
    uint32_t site_count, outer_count, unlearned_count;
    /* Sums over the rare blocks that were new, with their executions of each kind of site. */
    struct new_sites {
        uint64_t executions, of[SUM_COUNT];
    } new_sites[SITE_KINDS];
    struct rate_test {
        uint64_t predicted, found; /* events, times SUM_ONE */
        uint32_t correction;       /* 0 before the first test */
    } tests[FAMILIARITIES][SITE_KINDS][DEPTHS];
    struct small_l2 {
        struct outer_shape shape;
        uint64_t unseen, unused_line; /* see far_misses_crowd_l2 */
        struct outer_set sets[1 << SMALL_L2_SET_BITS];
    } small_l2;
    uint32_t recent_regions[RECENT_REGIONS], next_region; /* of followed lines that missed L2 */
    uint64_t owed[SITE_KINDS]; /* events that a sampled site had no room for */
    /* Outcomes wait here, so that the lookups of many can overlap. */
    struct unlearned {
        uint32_t site;
        struct outcome outcome;
    } unlearned[UNLEARNED_OUTCOMES];
    uint32_t buckets[1 << RATE_BUCKET_BITS];
    struct site_sums sites[MOST_RATED_SITES];
    struct outer_site outer_sites[MOST_OUTER_SITES];
    struct block_sums blocks[RECORD_MAX_BLOCKS / 2];
};

static inline uint64_t divide_at_random(struct sim_thread *self, uint64_t amount,
                                        uint64_t divisor) {
    return (amount + random_below(&self->bursts.random, (uint32_t)lesser(divisor, UINT32_MAX))) /
           divisor;
}

/* Takes a share, in parts of WHOLE, off a sum. */
static inline uint64_t shrunk(uint64_t sum, uint64_t share) {
    return sum - (sum * share + WHOLE / 2) / WHOLE;
}

/* rates.c. The first three may run on the probe stack. */

/* These return NULL if there are none, and if the table is full. */
struct site_sums *rates_known_sums(struct rates *rates, uint32_t key);
struct site_sums *rates_add_sums(struct rates *rates, uint32_t key);

/* Takes a miss or a mispredict in the measured part of a burst. */
void rates_learn(struct sim_thread *self, uint32_t site, struct outcome outcome);
/* These go around that part. The second comes once the gap has begun, and sets the cost in gaps of
 * each block that ran. It returns how many those are. */
void rates_begin_measuring(struct sim_thread *self);
uint32_t rates_end_measuring(struct sim_thread *self);

/* A block's sites, in no order. */
struct site_list {
    unsigned count;
    struct listed_site {
        uint32_t site;
        enum site_kind kind;
    } sites[ISA_MAX_BLOCK * ACCESS_KINDS + 1];
};
void rates_list_sites(struct site_list *list, uint32_t id);

/* corrections.c */

/* Sets a block's new events against what a gap would have charged for these executions. */
void corrections_test(struct sim_thread *self, uint32_t id, uint64_t executions);
void corrections_end_burst(struct sim_thread *self);
/* Corrects a copy of a site's sums, and leaves out what far_misses_follow charges. `outer` is as
 * in site_sums. */
void corrections_apply(const struct rates *rates, uint32_t id, enum site_kind kind, uint32_t outer,
                       uint64_t of[SUM_COUNT]);

/* charges.c. These run in a gap. */

/* What a block's rates are divided by, once it has run this often in gaps. */
uint64_t charges_clustering(const struct rates *rates, uint32_t id, uint64_t executions);
/* Sets a block's cost for each execution: its standing cost, and the mean ticks of its outcomes. */
void charges_set_cost(struct sim_thread *self, uint32_t id);
/* Makes sure that the block has a cost. Returns false if bursts have seen too little of it. */
bool charges_meet_block(struct sim_thread *self, uint32_t id);
/* Charges the misses and mispredicts that the block would have in this many instructions. Returns
 * false if that is more than it has had room for. */
bool charges_for_sample(struct sim_thread *self, const struct vm_block *block,
                        uint64_t instructions);

/* What a site has been charged, and how often its block has run. It may run on the probe stack. */
struct site_counts {
    uint64_t executions, events, last_misses;
};
struct site_counts charges_so_far(struct sim_thread *self, uint32_t site, uint32_t block);

/* far_misses.c. All but the first two may run on the probe stack. */

void far_misses_start(struct sim_thread *self);
/* Returns whether the site is followed from now on, and was not before. */
bool far_misses_start_following(struct rates *rates, const struct site_sums *sums,
                                uint64_t executions);
/* Takes a miss in a burst, as bursts_hear does. */
uint16_t far_misses_hear(struct sim_thread *self, uint32_t site, struct outcome outcome,
                         uint64_t address);
/* Adds one that was measured to its site's sums. */
void far_misses_learn(struct sim_thread *self, struct site_sums *sums, struct outcome outcome);
/* The share of a heavy site's near misses that far_misses_follow does not charge. */
uint64_t far_misses_share_left(const struct outer_site *outer);
/* Takes the use of a followed line in a gap. */
void far_misses_follow(struct sim_thread *self, uint32_t site, uint64_t line);
/* The same for one that is known to have missed L2. */
void far_misses_charge(struct sim_thread *self, uint32_t site, uint64_t line,
                       struct outcome outcome);
/* Makes room in the small L2 for misses whose lines are not known. */
void far_misses_crowd_l2(struct sim_thread *self, uint64_t misses);
