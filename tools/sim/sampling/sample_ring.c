/* All threads of a process share one ring, under a lock. A sample is published only when it is
 * whole, so the ring is sound whenever the process dies.
 *
 * Runs in the dispatcher, or on the probe stack for a sample of a miss or a mispredict. */
#include "tools/sim/sampling/sample_ring.h"

#include "tools/sim/calls/switching.h"
#include "tools/sim/python/python.h"
#include "tools/sim/sampling/pmu_calls.h"

#include <time.h>

enum {
    RING_WORDS = RECORD_SAMPLE_RING_SIZE / sizeof(uint64_t),
    SAMPLE_WORDS = sizeof(struct record_sample) / sizeof(uint64_t),
    MAX_PAUSES = 100,
};

static struct lock lock;
static bool is_abandoned;

static uint64_t *word_at(uint64_t position) {
    return &sim.record->sampling.ring[position % RING_WORDS];
}

static bool has_room(void) {
    const struct record_sampling *sampling = &sim.record->sampling;
    return sampling->head - __atomic_load_n(&sampling->tail, __ATOMIC_ACQUIRE) <=
           RING_WORDS - SAMPLE_WORDS - RECORD_SAMPLE_MAX_DEPTH;
}

static bool make_room(struct sim_thread *self) {
    /* Without a free descriptor the collector cannot be asked, but it also comes by itself. */
    for (int pauses = 0; !has_room() && !is_abandoned; pauses++) {
        long result = pmu_tell(self, PMU_RING_FULL);
        is_abandoned = pauses == MAX_PAUSES || result == -ECONNREFUSED;
        if (result && !is_abandoned)
            SYSCALL(nanosleep, &(struct timespec){.tv_nsec = 20000000}, 0);
    }
    return !is_abandoned;
}

/* A caller is given as an address inside its call, and not the first, since readers step back. */
static uint64_t put_caller(const struct bank_frame *frame, uint64_t position) {
    if (sim.frames == ISA_FRAMES_BARE) {
        *word_at(position) = frame->return_address - 1;
        return position + 1;
    }
    uint64_t site = sim.record->arcs[arc_index(frame)].site;
    if (sim.record->functions[function_index(frame)].is_folded || site == RECORD_NO_SITE)
        return position;
    *word_at(position) = site + 1;
    return position + 1;
}

static uint64_t put_callers(const struct sim_thread *self, uint64_t position, uint64_t end) {
    const struct record_bank *bank = self->bank;
    for (const struct bank_frame *frame = bank->top;
         !switching_is_rest(bank, frame) && position < end; frame++)
        position = put_caller(frame, position);
    for (const struct saved_frame *saved = self->stacks.rest.top; saved && position < end;
         saved = saved->caller) {
        struct bank_frame frame = saved_frame_live_form(saved, 0);
        position = put_caller(&frame, position);
    }
    return position;
}

static void put(struct sim_thread *self, const struct record_sampler *order, uint64_t period,
                struct sample_place place, const struct record_access *access) {
    struct record *record = sim.record;
    uint64_t head = record->sampling.head, chain = head + SAMPLE_WORDS, end = chain;
    if (sim.follows_python) {
        place.address = python_sampled_address(self, place.address);
        place.caller = python_sampled_address(self, place.caller);
    }
    *word_at(end++) = place.address;
    if (order->flags & RECORD_SAMPLE_STACK) {
        if (place.caller)
            *word_at(end++) = place.caller + 1;
        end = put_callers(self, end, chain + RECORD_SAMPLE_MAX_DEPTH);
    }
    struct timespec now = {0};
    SYSCALL(clock_gettime, CLOCK_MONOTONIC, &now);
    union {
        struct record_sample fields;
        uint64_t words[SAMPLE_WORDS];
    } sample = {{.sampler = order->id,
                 .thread = (uint32_t)(self->entry - record->threads),
                 .module = (uint16_t)place.module,
                 .last_module = (uint16_t)(record->header.module_count - 1),
                 .depth = (uint32_t)(end - chain),
                 .time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
                 .period = period,
                 .access = *access}};
    for (unsigned i = 0; i < SAMPLE_WORDS; i++)
        *word_at(head + i) = sample.words[i];
    __atomic_store_n(&record->sampling.head, end, __ATOMIC_RELEASE);
}

bool sample_ring_put(struct sim_thread *self, const struct record_sampler *order, uint64_t period,
                     struct sample_place place, const struct record_access *access) {
    lock_take(&lock);
    bool has_reader = make_room(self);
    if (has_reader)
        put(self, order, period, place, access);
    lock_release(&lock);
    return has_reader;
}

void sample_ring_reset_in_child(void) {
    lock = (struct lock){0};
}
