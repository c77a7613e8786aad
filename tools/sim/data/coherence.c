/* The directory of lines, and the price of a transfer; see coherence.h.
 *
 * A page that only one thread has used is private, and its lines need no state. When a second
 * thread comes, each line gets a word that says who has copies. A thread gets permission to write
 * by making all others forget the line, and permission to read by making its writer forget it.
 *
 * That follows the order in which the threads really ran, which is right for data that is handed
 * over. It is not for a line that threads fight over, so one that may come back is watched instead
 * (contention.h). */
#include "tools/sim/data/coherence.h"

#include "tools/sim/calls/call_stack.h"
#include "tools/sim/data/lines.h"
#include "tools/sim/data/pairs.h"
#include "tools/sim/data/shadow.h"
#include "tools/sim/kernel/kernel.h"
#include "tools/sim/outcomes.h"

/* A private page's `sharing` is its thread's bank, plus 1, above this bit. */
enum { PAGE_WRITTEN = 1 };
enum { OVERLAPPED = 5 }; /* measured on Zen 5, with two threads that update alternate elements */
enum { MOVES_BEFORE_WATCHING = 2, MOST_MOVES = (1 << 15) - 1 };

static uint16_t group_of(uint32_t bank) {
    return 1U << bank % THREAD_GROUPS;
}

/* A forked child keeps its parent's directory, but not its threads. */
static struct thread_data *thread_in(uint32_t bank) {
    return bank < __atomic_load_n(&data.bank_count, __ATOMIC_ACQUIRE) ? data.threads[bank] : NULL;
}

struct thread_data *coherence_next_peer(const struct thread_data *own, uint32_t groups,
                                        struct peer_cursor *cursor) {
    if (!cursor->has_started)
        *cursor = (struct peer_cursor){groups, RECORD_MAX_BANKS, true};
    for (;;) {
        struct thread_data *peer = thread_in(cursor->bank);
        if (peer) {
            cursor->bank += THREAD_GROUPS;
            if (peer != own)
                return peer;
        } else if (cursor->groups) {
            cursor->bank = __builtin_ctz(cursor->groups);
            cursor->groups &= cursor->groups - 1;
        } else {
            return NULL;
        }
    }
}

static uint32_t *held_entry(struct thread_data *thread, uint64_t line) {
    return &thread->held[line & data.held_mask];
}

static bool holds(struct thread_data *thread, uint64_t line) {
    return thread && *held_entry(thread, line) == (uint32_t)line;
}

static bool replace_sharing(struct shadow_page *page, uint32_t old, uint32_t sharing) {
    return __atomic_compare_exchange_n(&page->sharing, &old, sharing, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_RELAXED);
}

static void share_page(struct shadow_page *page) {
    lock_take(&sim.lock);
    uint32_t sharing = 0;
    for (uint32_t old; !((old = __atomic_load_n(&page->sharing, __ATOMIC_RELAXED)) & SHADOW_SHARED);
         replace_sharing(page, old, sharing)) {
        sharing = sharing ? sharing : shadow_new_directory();
        uint16_t group = group_of(old / 2 - 1);
        union line_state state = {
            .copies = group, .users = group, .writer = old & PAGE_WRITTEN ? old / 2 : 0};
        for (unsigned line = 0; line < PAGE_LINES; line++)
            shadow_directory(sharing)[line] = state.word;
    }
    lock_release(&sim.lock);
}

/* Returns false if the page is shared. Once a private page has been written, all its lines may be,
 * which saves a second slow path for each line that is read and then written. */
static bool access_private(struct thread_data *own, struct shadow_page *page, uint64_t line,
                           bool writes) {
    for (uint32_t mine = 2 * (own->bank + 1);;) {
        uint32_t old = __atomic_load_n(&page->sharing, __ATOMIC_ACQUIRE);
        if (old & SHADOW_SHARED)
            return false;
        if (old && (old & ~PAGE_WRITTEN) != mine) {
            share_page(page);
            continue;
        }
        uint32_t sharing = old | mine | (writes ? PAGE_WRITTEN : 0);
        if (sharing != old && !replace_sharing(page, old, sharing))
            continue;
        unsigned count = lines_load(own, line, sharing & PAGE_WRITTEN, lines_wanted(own, line));
        for (unsigned i = 0; i < count; i++)
            *held_entry(own, line + i) = (uint32_t)(line + i);
        if (__atomic_load_n(&page->sharing, __ATOMIC_ACQUIRE) == sharing)
            return true;
        lines_forget_range(own, line << LINE_SHIFT, (line + count) << LINE_SHIFT);
    }
}

static struct transfer source_of(struct thread_data *own, uint64_t line, union line_state state,
                                 bool writes) {
    struct thread_data *writer = state.writer ? thread_in(state.writer - 1) : NULL;
    if (writer == own)
        return (struct transfer){0};
    if (holds(writer, line))
        return (struct transfer){.from = writer, .is_from_writer = true, .count = 1};
    EACH_PEER (peer, own, writes ? state.copies : 0) {
        if (holds(peer, line))
            return (struct transfer){.from = peer, .count = 1};
    }
    return (struct transfer){0};
}

static void take_from_others(struct thread_data *own, uint64_t line, union line_state old,
                             union line_state now, bool writes) {
    uint32_t groups = now.is_watched && !old.is_watched ? old.users
                      : writes                          ? old.copies
                      : old.writer != now.writer        ? group_of(old.writer - 1)
                                                        : 0;
    EACH_PEER (peer, own, groups) {
        if (writes && holds(peer, line))
            *held_entry(peer, line) = 0;
        if (!old.is_watched)
            lines_forget(peer, line);
    }
}

static struct transfer_stream *stream_of(struct thread_data *own,
                                         const struct line_access *access) {
    return &own->contention.streams[access->site_number % LENGTH_OF(own->contention.streams)];
}

/* Whether the line's first move may be the start of a fight, and not part of a buffer's handover.
 */
static bool may_be_taken_back(struct thread_data *own, const struct line_access *access,
                              const struct thread_data *from) {
    uint64_t line = access->address >> LINE_SHIFT;
    return from->contention.presence.is_running && lines_allow(from, line, false) &&
           (uint32_t)line - stream_of(own, access)->line + STREAM_REACH > 2 * STREAM_REACH;
}

/* A line that is not watched is loaded before its state is changed. Whoever changes the state next
 * will then find it in the table, and can make this thread forget it. */
struct transfer coherence_move(struct thread_data *own, const struct line_access *access,
                               union line_state *state) {
    uint64_t line = access->address >> LINE_SHIFT;
    uint32_t bank = own->bank;
    bool writes = access->site->takes_line;
    for (;;) {
        union line_state old = {__atomic_load_n(&state->word, __ATOMIC_ACQUIRE)}, now = old;
        struct transfer transfer = source_of(own, line, old, writes);
        now.users |= group_of(bank);
        now.copies = (writes ? 0 : old.copies) | group_of(bank);
        now.writer = writes || old.writer == bank + 1 ? bank + 1 : 0;
        now.moves += transfer.count && old.moves < MOST_MOVES;
        now.is_watched |= transfer.count && (now.moves >= MOVES_BEFORE_WATCHING ||
                                             may_be_taken_back(own, access, transfer.from));
        if (now.is_watched)
            lines_forget(own, line);
        else
            lines_load(own, line, now.writer, 1);
        if (now.word == old.word
                ? __atomic_load_n(&state->word, __ATOMIC_ACQUIRE) != old.word
                : !__atomic_compare_exchange_n(&state->word, &old.word, now.word, false,
                                               __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
            continue;
        *held_entry(own, line) = (uint32_t)line;
        if (now.word != old.word || transfer.count)
            take_from_others(own, line, old, now, writes);
        return transfer;
    }
}

/* Whether the site has taken three lines in a row, which a prefetcher would follow. */
static bool is_streaming(struct thread_data *own, const struct line_access *access) {
    struct transfer_stream *stream = stream_of(own, access);
    uint32_t line = (uint32_t)(access->address >> LINE_SHIFT);
    int32_t step = (int32_t)(line - stream->line);
    bool is_steady = step == stream->step && step && step >= -STREAM_REACH && step <= STREAM_REACH;
    *stream = (struct transfer_stream){line, step};
    return is_steady;
}

/* An atomic instruction waits for the whole transfer, and so does a value that is read, changed and
 * written back. Other work hides part of a read, and the store queue nearly all of a write. */
static uint32_t price(struct thread_data *own, const struct line_access *access,
                      struct transfer transfer) {
    const struct cpu_model *cpu = own->thread->machine.cpu;
    const struct record_site *site = access->site;
    uint64_t time = (uint64_t)cpu->transfer_latency * greater(transfer.queue, 16) / 16;
    bool streams = is_streaming(own, access);
    if (site->is_atomic)
        return time / CPU_TICK;
    /* A prefetcher does little for lines that a rival keeps taking back, so only the few transfers
     * that are in flight together overlap. */
    if (streams)
        return greater(cpu->line_time[SOURCE_L3], transfer.is_fought_for ? time / OVERLAPPED : 0) /
               CPU_TICK;
    if (!site->reads || transfer.is_renamed)
        return time / 16 / CPU_TICK;
    return (site->takes_line && transfer.is_from_writer ? time : time / 2) / CPU_TICK;
}

uint32_t coherence_charge(struct thread_data *own, const struct line_access *access,
                          struct transfer transfer) {
    struct sim_thread *self = own->thread;
    const struct record_site *site = access->site;
    uint32_t ticks = greater(price(own, access, transfer), 1) * transfer.count;
    struct record_pair *pair = pair_with(pairs_find(own, access->site_number, access->datum));
    pair->transfers += transfer.count;
    pair->ticks += ticks;
    pairs_sample_miss(own, pair, access->address, transfer.count);

    self->bank->cells[site_row(site->cells) % RECORD_MAX_CELLS] += ticks;
    self->bank->totals[EVENT_MEMORY_BOUND] += ticks;
    TOTALS_ADD(self, CYCLES, ticks);
    own->contention.stalled += ticks;
    call_stack_age(self);
    struct vm_place payer = kernel_payer(self, (struct vm_place){site->address, site->module});
    self->bank->totals[EVENT_COH] += transfer.count;
    bank_wide_costs(self->bank, kernel_arc(payer, KERNEL_TRANSFER))[EVENT_COH] += transfer.count;
    sampling_after_outcome(
        self, site->cells,
        (struct outcome){.events = 1U << EVENT_COH, .ticks = lesser(ticks, UINT16_MAX)},
        access->address);
    return ticks;
}

static union line_state *state_of(uint32_t sharing, uint64_t line) {
    return (union line_state *)&shadow_directory(sharing)[line % PAGE_LINES];
}

uint32_t coherence_access(struct thread_data *own, const struct line_access *access) {
    uint64_t line = access->address >> LINE_SHIFT;
    struct shadow_page *page = shadow_page(access->address);
    if (access_private(own, page, line, access->site->takes_line))
        return 0;
    uint32_t sharing = __atomic_load_n(&page->sharing, __ATOMIC_ACQUIRE);
    if (!(sharing & SHADOW_SHARED)) /* another thread has just unmapped it */
        return 0;
    union line_state *state = state_of(sharing, line);
    if (state->is_watched)
        return contention_access(own, access, state);
    struct transfer transfer = coherence_move(own, access, state);
    if (state->is_watched)
        contention_begin(own, access);
    return transfer.count ? coherence_charge(own, access, transfer) : 0;
}

void coherence_relabel(struct thread_data *own, uint64_t line) {
    uint32_t sharing = __atomic_load_n(&shadow_page(line << LINE_SHIFT)->sharing, __ATOMIC_ACQUIRE);
    if (!sharing || sharing / 2 == own->bank + 1)
        return;
    uint32_t groups =
        sharing & SHADOW_SHARED ? state_of(sharing, line)->users : group_of(sharing / 2 - 1);
    EACH_PEER (peer, own, groups)
        lines_forget(peer, line);
}
