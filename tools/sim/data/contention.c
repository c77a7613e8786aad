/* The rates of visits to watched lines, and the transfers that they imply; see contention.h.
 *
 * A core keeps a line for a moment once it has it, so accesses that close together are one visit.
 * If a thread comes back after a time t, and its rivals make r conflicting visits in a unit of
 * time, the line has gone with a chance of min(1, r t). Where no rival is known, the order in which
 * the threads really ran decides, as it does for other lines.
 *
 * Every access to a watched line takes the slow path. A thread that makes many therefore watches
 * only some of its periods, and those count for the others too. In the rest it may keep the lines,
 * which it notes as grants. */
#include "tools/sim/data/coherence.h"
#include "tools/sim/data/lines.h"
#include "tools/sim/data/pacing.h"
#include "tools/sim/data/sharers.h"
#include "tools/sim/totals.h"

enum {
    PERIOD = 24 << 10,     /* instructions; in practice a period lasts until its epoch ends */
    AFFORDABLE_LOAD = 256, /* slow paths in a period */
    MOST_SKIPPED = 32,     /* periods in a row, on average */
    CERTAIN = 1 << 16,     /* a chance of 1 */
    RATE_SHIFT = 40,
    GAP_INERTIA = 16,
    FEWEST_VISITS = 4,      /* from which a rate is believed */
    VISITS_REMEMBERED = 32, /* at least, in the masks of bytes */
    QUIET_ACCESSES = 32,    /* after which a line may cease to be watched */
};

/* In ticks. A hot line is visited in every period. The real order does better than a rate for a
 * line whose visits are as far apart as time slices are. */
enum {
    HOT_GAP = 1000 * TICKS_PER_CYCLE,
    LONGEST_GAP = 1000000 * TICKS_PER_CYCLE,
    RIVALS_LIFETIME = 1000 * TICKS_PER_CYCLE,
    RENAMED_GAP = 3 * TICKS_PER_CYCLE,
};

static bool is_watching(const struct contention *state) {
    return !state->periods_to_skip;
}

static uint64_t clock_of(const struct thread_data *own) {
    const struct contention *state = &own->contention;
    return is_watching(state) ? totals_ticks(own->thread) - state->stalled - state->unwatched
                              : state->presence.clock;
}

/* A timed block is charged only after its accesses, so the clock can step back a little. */
static uint64_t since(uint64_t now, uint64_t then) {
    return (int64_t)(now - then) > 0 ? now - then : 0;
}

static uint32_t latency_of(const struct thread_data *own) {
    return own->thread->machine.cpu->transfer_latency / CPU_TICK;
}

static struct watched_use *use_in(struct thread_data *thread, uint64_t line) {
    return &thread->contention.uses[(line + (line >> LINE_USE_BITS) * 2477) % (1 << LINE_USE_BITS)];
}

static uint64_t bytes_of(const struct line_access *access) {
    return (access->size >= LINE_SIZE ? UINT64_MAX : (UINT64_C(1) << access->size) - 1)
           << access->address % LINE_SIZE;
}

/* Returns 0 unless the thread can be expected to go on visiting. */
static uint64_t rate_of(const struct presence *presence, struct rhythm rhythm) {
    if (!presence->is_running || rhythm.serial != presence->serial ||
        rhythm.visits < FEWEST_VISITS || rhythm.gap > LONGEST_GAP)
        return 0;
    bool has_left = rhythm.gap < HOT_GAP
                        ? presence->period - rhythm.period > 1
                        : since(presence->clock, rhythm.visited_at) > UINT64_C(4) * rhythm.gap;
    return has_left ? 0 : (UINT64_C(1) << RATE_SHIFT) / greater(rhythm.gap, 1);
}

static void warn_of_few_cores(unsigned threads) {
    static bool has_warned;
    uint32_t cores = sim.settings->clock.core_count;
    if (has_warned || !cores || threads <= cores)
        return;
    has_warned = true;
    tool_notice("more threads fought over a line than this run had cores. Coh and its cycles are "
                "estimated for a core each, and a native run on these cores would have fewer");
}

/* A line serves one transfer at a time, so each rival lengthens the queue by the share of its time
 * that it spends waiting for the line. */
static struct rivals find_rivals(struct thread_data *own, uint64_t line, uint32_t groups) {
    struct rivals rivals = {.seen_at = clock_of(own)};
    unsigned count = 0;
    EACH_PEER (peer, own, groups) {
        const struct watched_use *use = use_in(peer, line);
        uint64_t rate = use->line == line ? rate_of(&peer->contention.presence, use->any) : 0;
        if (!rate)
            continue;
        uint64_t write_rate = rate_of(&peer->contention.presence, use->writes);
        count++;
        rivals.rate += rate;
        rivals.write_rate += write_rate;
        rivals.read_bytes |= use->read_bytes[0] | use->read_bytes[1];
        if (write_rate) {
            own->contention.rival = use->writes.gap < HOT_GAP ? peer : own->contention.rival;
            rivals.written_bytes |= use->written_bytes[0] | use->written_bytes[1];
            rivals.queue += 16 * latency_of(own) / (latency_of(own) + use->writes.gap + 1);
        }
    }
    if (rivals.write_rate)
        warn_of_few_cores(count + 1);
    return rivals;
}

/* Returns the time since the visit before, if this access starts a new one, and otherwise 0. */
static uint64_t visit(struct thread_data *own, struct rhythm *rhythm, uint64_t now) {
    uint64_t gap = lesser(since(now, rhythm->visited_at), INT32_MAX);
    rhythm->period = own->contention.presence.period;
    rhythm->serial = own->contention.presence.serial;
    if (!is_watching(&own->contention) || (rhythm->visits && gap <= latency_of(own) / 2))
        return 0;
    rhythm->visited_at = now;
    if (!rhythm->visits++)
        return 0;
    if (rhythm->visits == UINT32_MAX)
        rhythm->visits = GAP_INERTIA;
    rhythm->gap += ((int64_t)gap - rhythm->gap) / (int64_t)lesser(rhythm->visits - 1, GAP_INERTIA);
    return gap;
}

static void note_bytes(struct watched_use *use, const struct line_access *access,
                       bool is_new_visit) {
    if (is_new_visit && use->any.visits % VISITS_REMEMBERED == 0) {
        use->read_bytes[1] = use->read_bytes[0];
        use->written_bytes[1] = use->written_bytes[0];
        use->read_bytes[0] = use->written_bytes[0] = 0;
    }
    use->read_bytes[0] |= access->site->reads ? bytes_of(access) : 0;
    use->written_bytes[0] |= access->site->takes_line ? bytes_of(access) : 0;
}

void contention_begin(struct thread_data *own, const struct line_access *access) {
    struct watched_use *use = use_in(own, access->address >> LINE_SHIFT);
    if (use->line != access->address >> LINE_SHIFT)
        *use = (struct watched_use){.line = access->address >> LINE_SHIFT};
    use->quiet = 0;
    note_bytes(use, access, false);
}

/* The sharing is true if either thread has lately used a byte that the other wrote. */
static enum verdict judge(const struct watched_use *use, uint64_t read_bytes,
                          uint64_t written_bytes) {
    uint64_t written = use->written_bytes[0] | use->written_bytes[1];
    uint64_t used = written | use->read_bytes[0] | use->read_bytes[1];
    return !(read_bytes | written_bytes)                     ? VERDICT_NONE
           : (used & written_bytes) | (written & read_bytes) ? VERDICT_TRUE
                                                             : VERDICT_FALSE;
}

static enum verdict judge_against(const struct watched_use *use, struct thread_data *peer) {
    const struct watched_use *other = use_in(peer, use->line);
    return other->line != use->line ? VERDICT_NONE
                                    : judge(use, other->read_bytes[0] | other->read_bytes[1],
                                            other->written_bytes[0] | other->written_bytes[1]);
}

static void stop_watching(union line_state *state) {
    union line_state old = {__atomic_load_n(&state->word, __ATOMIC_RELAXED)}, now = old;
    now.is_watched = false;
    __atomic_compare_exchange_n(&state->word, &old.word, now.word, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_RELAXED);
}

/* A thread that waits for a core has had no chance to show its rate. So the line stays watched
 * until each other user has either stopped or run for a while. */
static void note_quiet(struct thread_data *own, struct watched_use *use, union line_state *state) {
    if (use->quiet++ % QUIET_ACCESSES)
        return;
    uint32_t periods = 0, running = 0;
    EACH_PEER (peer, own, state->users) {
        periods += peer->contention.presence.period;
        running += peer->contention.presence.is_running;
    }
    if (use->quiet == 1)
        use->quiet_since = periods;
    else if (!running || periods - use->quiet_since > MOST_SKIPPED * running)
        stop_watching(state);
}

static bool has_other_users(struct thread_data *own, uint64_t line, uint32_t groups) {
    EACH_PEER (peer, own, groups) {
        if (use_in(peer, line)->line == line)
            return true;
    }
    return false;
}

static void grant(struct thread_data *own, const struct watched_use *use, bool is_writable) {
    struct contention *state = &own->contention;
    uint64_t *grants = use->any.gap < HOT_GAP ? state->hot_grants : state->cold_grants;
    _Static_assert(GRANT_WORDS * 64 == DATA_LINES, "a bit for each entry");
    lines_load(own, use->line, is_writable, 1);
    grants[use->line % DATA_LINES / 64] |= UINT64_C(1) << use->line % 64;
    state->has_grants = true;
}

static void take_grants_back(struct thread_data *own, uint64_t *grants) {
    for (unsigned word = 0; word < GRANT_WORDS; word++)
        for (; grants[word]; grants[word] &= grants[word] - 1)
            lines_forget_entry(own, 64 * word + __builtin_ctzll(grants[word]));
}

/* A loop that is faster than a load must be getting the value from its own last store. */
static bool is_renamed(const struct thread_data *own, const struct watched_use *use, uint64_t now) {
    return own->thread->machine.cpu->forward_alike < CPU_CYCLES(2) &&
           since(now, use->accessed_at) <= RENAMED_GAP && use->written_bytes[0];
}

static struct transfer infer(struct watched_use *use, uint64_t gap, uint64_t rate) {
    use->chance += lesser(lesser(gap, LONGEST_GAP) * rate >> (RATE_SHIFT - 16), CERTAIN);
    if (use->chance < CERTAIN)
        return (struct transfer){0};
    use->chance -= CERTAIN;
    return (struct transfer){
        .is_from_writer = use->rivals.write_rate, .count = 1, .queue = use->rivals.queue};
}

uint32_t contention_access(struct thread_data *own, const struct line_access *access,
                           union line_state *state) {
    uint64_t line = access->address >> LINE_SHIFT, now = clock_of(own);
    bool writes = access->site->takes_line;
    struct watched_use *use = use_in(own, line);
    bool is_new = use->line != line;
    if (is_new)
        *use = (struct watched_use){.line = line};
    uint64_t gap = visit(own, &use->any, now),
             write_gap = writes ? visit(own, &use->writes, now) : 0;
    note_bytes(use, access, gap);
    if (!is_watching(&own->contention)) {
        coherence_move(own, access, state);
        grant(own, use, writes);
        return 0;
    }
    own->contention.load++;
    use->has_paid &= !gap;
    if (gap && since(now, use->rivals.seen_at) > RIVALS_LIFETIME)
        use->rivals = find_rivals(own, line, state->users);

    /* A visit that has begun with a read has already had its chance of meeting a writer. */
    uint64_t rate = !writes ? use->rivals.write_rate
                    : gap   ? use->rivals.rate
                            : use->rivals.rate - lesser(use->rivals.write_rate, use->rivals.rate);
    bool is_inferred = writes ? use->rivals.rate : use->rivals.write_rate;
    struct transfer transfer = !is_inferred    ? coherence_move(own, access, state)
                               : use->has_paid ? (struct transfer){0}
                                               : infer(use, writes ? write_gap : gap, rate);
    struct sharing sharing = {.bytes = bytes_of(access)};
    if (transfer.count && !use->has_paid) {
        sharing.verdict = is_inferred
                              ? judge(use, use->rivals.read_bytes, use->rivals.written_bytes)
                              : judge_against(use, transfer.from);
        sharing.transfers = transfer.count = own->contention.skipped + 1;
        transfer.is_fought_for = use->rivals.write_rate;
        transfer.is_renamed = is_renamed(own, use, now);
        sharing.ticks = coherence_charge(own, access, transfer);
        use->transfers = lesser(use->transfers + transfer.count, INT32_MAX);
        use->has_paid = true;
    }
    use->accessed_at = now;
    sharers_add(own, access, sharing, use->transfers + state->moves);
    if (is_inferred || transfer.count)
        use->quiet = 0;
    else if (is_new && !has_other_users(own, line, state->users))
        stop_watching(state);
    else
        note_quiet(own, use, state);
    return sharing.ticks;
}

/* The share of periods that are skipped grows only with the length of the contention, so that its
 * last few periods, which nothing stands for, are always a small part of it. The number is
 * randomised, as a fixed one could keep step with a loop. Samples need every transfer. */
static uint32_t choose_skip(struct thread_data *own) {
    struct contention *state = &own->contention;
    uint32_t wanted = lesser(state->load / AFFORDABLE_LOAD, MOST_SKIPPED);
    state->busy_periods = wanted ? state->busy_periods + 1 : state->busy_periods / 2;
    state->load = 0;
    if (sim.model == MODEL_DETAIL || own->thread->sampling.is_on)
        return 0;
    wanted = lesser(wanted, state->busy_periods / 4);
    return (wanted + 1) / 2 + data_random_below(own, wanted / 2 * 2 + 1);
}

bool contention_advance(struct thread_data *own) {
    struct contention *state = &own->contention;
    uint64_t instructions = own->thread->bank->totals[EVENT_IR];
    if (instructions < state->period_ends_at)
        return false;
    state->period_ends_at = instructions + PERIOD;
    state->presence.clock = clock_of(own);
    state->presence.work = totals_ticks(own->thread) - state->stalled;
    state->presence.period++;
    if (is_watching(state)) {
        state->periods_to_skip = state->skipped = choose_skip(own);
        pacing_set_rival(own, state->rival);
        state->rival = NULL;
    } else if (!--state->periods_to_skip) {
        state->unwatched = state->presence.work - state->presence.clock;
    }
    if (state->has_grants)
        take_grants_back(own, state->hot_grants);
    if (state->has_grants && is_watching(state)) {
        take_grants_back(own, state->cold_grants);
        state->has_grants = false;
    }
    return true;
}

void contention_pause(struct thread_data *own) {
    own->contention.presence.is_running = false;
}

/* What the thread did before a system call says nothing of what it does now. */
void contention_resume(struct thread_data *own) {
    struct contention *state = &own->contention;
    state->presence.serial++;
    state->presence.is_running = true;
    if (state->has_grants)
        take_grants_back(own, state->hot_grants);
}
