/* Watches first touches of pages; see faults.h.
 *
 * Some faults come with no warning: a write to a page that was only read so far, or a touch of a
 * remapped page that the simulated caches still hold. Each page that could fault in that way adds
 * a credit. When the kernel's count has grown by more than translation explains, the credits say
 * how much of that is the guest's. */
#include "tools/sim/kernel/faults.h"

#include "tools/sim/blocks.h"
#include "tools/sim/bursts/bursts.h"
#include "tools/sim/calls/call_stack.h"
#include "tools/sim/kernel/pages.h"
#include "tools/sim/kernel/paths.h"
#include "tools/sim/valgrind/engine.h"

enum {
    SHORTEST_FAULT_NS = 150,
    FIRST_GUESS_NS = 500, /* the cost of a fault, until one has been timed */
    TIMED_BLOCKS = 2048,  /* traced blocks that are timed after a fault in one */
    NEVER_WRITTEN = 12,   /* writable pages that the loader and the C library only ever read */
    /* How many remapped pages may go unseen: only those that L1 holds, unless other threads' TLBs
     * still know them. */
    PAGES_IN_L1 = 64,
    PAGES_IN_TLBS = 8192,
    TRANSLATIONS_PER_FAULT = 4 /* of the runtime's own, at worst */
};

/* These belong to the process. They only feed estimates, so threads change them without a lock. */
static uint64_t copy_credits, remap_credits, guest_faults, own_faults;
static uint64_t typical_ns = FIRST_GUESS_NS;
static uint64_t mean_ns = FIRST_GUESS_NS;        /* unlike that, it counts the dear ones in full */
static uint64_t overhead_ns = SHORTEST_FAULT_NS; /* the shortest that a watch has lasted */

static struct first_touches touch_pages(uint64_t first, uint64_t last, bool is_write) {
    unsigned flags = is_write ? PAGE_READ | PAGE_WRITTEN : PAGE_READ;
    struct first_touches touches = {0};
    if (sim.settings->hides_faults)
        return touches;
    for (uint64_t page = page_floor(first); page <= last; page += page_size()) {
        unsigned before = pages_mark(page, flags);
        if (!(flags & ~before))
            continue;
        touches.count++;
        if (!is_write && before & PAGE_COPIES_ON_WRITE)
            copy_credits++;
        else if (!is_write && !(before & PAGE_OF_FILE))
            touches.of_zeros++;
        else if (before & PAGE_READ)
            copy_credits = minus_or_zero(copy_credits, 1);
    }
    return touches;
}

static void add_unplaced(struct sim_thread *self, struct kernel_costs costs) {
    struct kernel_costs *unplaced = &self->kernel.faults.unplaced;
    guest_faults += costs.faults;
    unplaced->faults += costs.faults;
    unplaced->kernel += costs.kernel;
    unplaced->wait += costs.wait;
}

static uint64_t spend(uint64_t *credits, uint64_t wanted) {
    uint64_t available = *credits, taken = lesser(wanted, available);
    if (taken)
        *credits = available - taken;
    return taken;
}

/* Shares out faults that came outside any watch. */
static void explain(struct sim_thread *self, uint64_t count, uint32_t translations) {
    struct thread_faults *faults = &self->kernel.faults;
    uint64_t allowance = translations ? 2 + translations / TRANSLATIONS_PER_FAULT : 0;
    uint64_t unexplained = faults->was_paused ? 0 : minus_or_zero(count, allowance);
    faults->was_paused = self->regions.variant;
    if (!count)
        return;
    uint64_t taken =
        spend(&copy_credits, lesser(unexplained, minus_or_zero(copy_credits, NEVER_WRITTEN)));
    taken += spend(&remap_credits, translations ? 0 : unexplained - taken);
    uint64_t unwatched = is_in_gap(self) && unexplained > taken ? unexplained - taken : 0;
    faults->in_gaps += unwatched;
    own_faults += count - taken - unwatched;
    add_unplaced(self, (struct kernel_costs){.faults = taken, .kernel = taken * typical_ns});
}

uint64_t faults_catch_up(struct sim_thread *self) {
    uint64_t now = kernel_now();
    if (!usage_is_stale(self, now))
        return now;
    uint32_t translations = sim.translations - self->kernel.usage.translations;
    explain(self, usage_read(self).faults, translations);
    return self->kernel.usage.read_at;
}

/* Finds out how many of these pages have just faulted. `elapsed` is 0 if they were not timed. */
static struct kernel_costs measure(struct sim_thread *self, struct first_touches pages,
                                   uint64_t elapsed) {
    uint32_t translations = sim.translations - self->kernel.usage.translations;
    struct usage_change change = usage_read(self);
    struct kernel_costs costs = {.faults = lesser(pages.count, change.faults)};
    if (elapsed)
        costs.faults = lesser(costs.faults, elapsed / SHORTEST_FAULT_NS);
    explain(self, change.faults - costs.faults, translations);
    if (!costs.faults)
        return costs;
    copy_credits += lesser(pages.of_zeros, costs.faults);
    spend(&remap_credits, costs.faults);
    bool is_timed = elapsed && !change.slept && !change.was_preempted;
    costs.kernel = is_timed ? elapsed : costs.faults * typical_ns;
    costs.wait = change.slept ? minus_or_zero(elapsed, costs.kernel) : 0;
    return costs;
}

/* A huge page or a page of a file costs far more than most, so one fault moves the mean little. */
static void learn_cost(struct kernel_costs costs) {
    if (!costs.faults)
        return;
    typical_ns = (15 * typical_ns + lesser(costs.kernel / costs.faults, 2 * typical_ns)) / 16;
    mean_ns = (63 * mean_ns + costs.kernel / costs.faults) / 64;
}

void faults_charge_unplaced(struct sim_thread *self, struct vm_place place) {
    struct kernel_costs costs = self->kernel.faults.unplaced;
    if (!costs.faults)
        return;
    self->kernel.faults.unplaced = (struct kernel_costs){0};
    paths_add_kernel(self, costs.kernel);
    if (costs.wait)
        paths_add_sleep(self, costs.wait, kernel_now());
    if (!self->regions.variant)
        kernel_charge(self, kernel_arc(place, KERNEL_PAGE_FAULT), costs);
}

static struct vm_place payer_of_site(struct sim_thread *self, uint32_t site) {
    struct thread_faults *faults = &self->kernel.faults;
    if (faults->last_row != site_row(site)) {
        faults->last_row = site_row(site);
        faults->last_place = site_place(site);
    }
    return kernel_payer(self, faults->last_place);
}

__attribute__((noinline)) void faults_before_access(struct sim_thread *self, uint64_t first,
                                                    uint64_t last, uint32_t site) {
    struct thread_faults *faults = &self->kernel.faults;
    struct first_touches pages = touch_pages(first, last, site_writes(site));
    if (!pages.count || self->regions.variant)
        return;
    faults_close_if_open(self);
    /* Only the calls that are open now will pay, and their returns must come through C. */
    call_stack_age(self);
    self->bank->guard = UINT64_MAX; /* the next poll leaves generated code */
    faults->expected.place = payer_of_site(self, site);
    faults->expected.pages = pages;
    faults->expected.opened_at = faults_catch_up(self);
}

__attribute__((noinline)) void faults_close(struct sim_thread *self) {
    struct thread_faults *faults = &self->kernel.faults;
    uint64_t elapsed = minus_or_zero(kernel_now(), faults->expected.opened_at);
    faults->expected.opened_at = 0;
    if (elapsed < overhead_ns)
        overhead_ns = elapsed;
    elapsed -= overhead_ns;
    if (elapsed >= SHORTEST_FAULT_NS) {
        struct kernel_costs costs = measure(self, faults->expected.pages, elapsed);
        learn_cost(costs);
        add_unplaced(self, costs);
    }
    faults_charge_unplaced(self, faults->expected.place);
}

/* The guest never fetches its own code, which the runtime reads in its place. */
static void read_code(struct sim_thread *self, uint64_t address, bool holds_lock) {
    char byte;
    uint64_t start = faults_catch_up(self);
    if (holds_lock)
        isa_copy(&byte, (const void *)address, 1);
    else
        vm_read(&byte, address, 1);
    uint64_t elapsed = minus_or_zero(kernel_now(), start);
    if (elapsed >= SHORTEST_FAULT_NS)
        add_unplaced(self, measure(self, (struct first_touches){.count = 1}, elapsed));
}

void tool_code_will_be_read(uint64_t address) {
    if (estimates_time() && !sim.settings->hides_faults &&
        !(pages_mark(address, PAGE_READ) & PAGE_READ))
        read_code(sim_thread(vm_current_thread()), address, true);
}

/* This finds the faults of a forked child, which runs code that its parent has translated. */
void faults_before_fetch(struct sim_thread *self, uint64_t address) {
    if (self->kernel.faults.code_to_read || sim.settings->hides_faults ||
        pages_mark(address, PAGE_READ) & PAGE_READ)
        return;
    self->kernel.faults.code_to_read = address;
    self->bank->guard = UINT64_MAX;
}

void faults_enter_block(struct sim_thread *self, const struct vm_block *block) {
    struct thread_faults *faults = &self->kernel.faults;
    if (SELDOM(faults->code_to_read)) {
        read_code(self, faults->code_to_read, false);
        faults->code_to_read = 0;
    }
    if (block->traced && SELDOM(self->kernel.usage.translations != sim.translations) &&
        !sim.settings->hides_faults)
        faults_catch_up(self);
    if (SELDOM(faults->unplaced.faults)) {
        call_stack_age(self);
        faults_charge_unplaced(
            self, kernel_payer(self, (struct vm_place){block->address, block->module}));
    }
    faults->block_ns = 0;
    if (block->traced && SELDOM(faults->blocks_to_time)) {
        faults->blocks_to_time--;
        faults->block_started_at = kernel_now();
    }
}

void tool_left_code(struct vm_thread *thread) {
    struct sim_thread *self = sim_thread(thread);
    struct thread_faults *faults = &self->kernel.faults;
    if (sim.has_valgrind_models)
        valgrind_left_code(&thread->cpu);
    faults_close_if_open(self);
    if (SELDOM(faults->block_started_at)) {
        faults->block_ns = 1 + minus_or_zero(kernel_now(), faults->block_started_at);
        faults->block_started_at = 0;
    }
}

/* Returns whether there was a fault. */
static bool charge_afterwards(struct sim_thread *self, struct first_touches pages, uint64_t elapsed,
                              struct vm_place place) {
    if (elapsed && elapsed < SHORTEST_FAULT_NS)
        return false;
    struct kernel_costs costs = measure(self, pages, elapsed);
    learn_cost(costs);
    add_unplaced(self, costs);
    call_stack_age(self);
    faults_charge_unplaced(self, place);
    return costs.faults;
}

void faults_after_access(struct sim_thread *self, uint64_t first, uint64_t last, uint32_t site) {
    struct thread_faults *faults = &self->kernel.faults;
    struct first_touches pages = touch_pages(first, last, site_writes(site));
    if (pages.count &&
        charge_afterwards(self, pages, faults->block_ns, payer_of_site(self, site))) {
        faults->blocks_to_time = TIMED_BLOCKS;
        faults->block_ns = 0;
    }
}

/* The elapsed time includes moving the bytes, which the model charges as cycles. No core moves them
 * much faster than this, and most of what remains beyond it is indeed the faults'. */
enum { STRING_BYTES_PER_NS = 20 };

void faults_after_string(struct sim_thread *self, const struct vm_block *block,
                         const struct isa_run_of_accesses *runs, unsigned count) {
    struct first_touches pages = {0};
    uint64_t size = 0;
    for (const struct isa_run_of_accesses *run = runs; run < runs + count && run->count; run++) {
        size = run->count * run->element.size;
        struct first_touches more =
            touch_pages(run->address, run->address + size - 1, run->element.writes);
        pages.count += more.count;
        pages.of_zeros += more.of_zeros;
    }
    if (!pages.count)
        return;
    uint64_t start = run_clock_ns(&sim.settings->clock, self->vm->cpu.string_started_at);
    struct vm_place place = {block->address + block->last_offset, block->module};
    charge_afterwards(self, pages,
                      1 + minus_or_zero(kernel_now(), start + size / STRING_BYTES_PER_NS),
                      kernel_payer(self, place));
}

static void charge_from_gaps(struct sim_thread *self, uint64_t count, struct vm_place place) {
    self->kernel.faults.in_gaps -= count;
    add_unplaced(self, (struct kernel_costs){.faults = count, .kernel = count * mean_ns});
    faults_charge_unplaced(self, place);
}

/* Such a write comes about once for each new page, so it claims the faults since the last one. */
void faults_after_far_write(struct sim_thread *self, uint32_t site) {
    faults_catch_up(self);
    if (self->kernel.faults.in_gaps)
        charge_from_gaps(self, self->kernel.faults.in_gaps, payer_of_site(self, site));
}

void faults_after_sample(struct sim_thread *self, const struct vm_block *block) {
    enum { SAMPLES_TO_SHARE_AMONG = 16 };
    uint64_t count = self->kernel.faults.in_gaps / SAMPLES_TO_SHARE_AMONG;
    if (count)
        charge_from_gaps(self, count,
                         kernel_payer(self, (struct vm_place){block->address, block->module}));
}

void tool_pages_dropped(struct vm_thread *thread, uint64_t start, uint64_t size) {
    if (!estimates_time())
        return;
    uint64_t most = sim.record->header.bank_count > 1 ? PAGES_IN_TLBS : PAGES_IN_L1;
    remap_credits = lesser(remap_credits + pages_forget(sim_thread(thread), start, size), most);
}

void tool_file_mapped(uint64_t start, uint64_t size, bool is_writable) {
    if (estimates_time())
        pages_mark_range(start, size, PAGE_OF_FILE | (is_writable ? PAGE_COPIES_ON_WRITE : 0));
}

void faults_note_guest(uint64_t count) {
    if (count)
        guest_faults += count;
}

uint64_t faults_guest_share_of(uint64_t amount) {
    uint64_t guest = guest_faults;
    return amount * guest / (guest + own_faults + 1);
}

void faults_after_fork(struct sim_thread *self) {
    pages_after_fork(self);
    copy_credits = remap_credits = 0;
}
