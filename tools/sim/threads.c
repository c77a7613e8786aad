/* Gives each thread a bank and an entry in the record.
 *
 * A new thread carries on in the bank of one that has ended, unless threads are to be kept apart.
 * So nothing is merged at a thread's exit, and memory use follows the number of threads that are
 * alive at once.
 *
 * Runs outside generated code, as threads start and end. */
#include "tools/sim/threads.h"

#include "tools/sim/bursts/bursts.h"
#include "tools/sim/calls/call_stack.h"
#include "tools/sim/data/data.h"
#include "tools/sim/kernel/kernel.h"
#include "tools/sim/python/python.h"
#include "tools/sim/regions/regions.h"
#include "tools/sim/sampling/pmu_calls.h"
#include "tools/sim/sampling/sampling.h"
#include "tools/sim/simulate.h"
#include "tools/sim/totals.h"
#include "tools/sim/valgrind/sharing.h"
#include "vm/linux/descriptors.h"

#include <fcntl.h>
#include <sys/prctl.h>

static struct record_mapping first_mapping;

void threads_init(const struct record_mapping *mapping) {
    first_mapping = *mapping;
}

bool tool_thread_created(struct vm_thread *thread, bool is_new) {
    struct sim_thread *self = sim_thread(thread);
    uint32_t number = sim.record->header.bank_count;
    pmu_note_creator(self);
    if (!is_new && sim.settings->separate_threads && number == RECORD_MAX_BANKS)
        tool_notice("a process had too many threads to keep them all apart");
    self->stacks.has_closed_calls = false;
    switches_thread_created(self);
    python_thread_created(self);
    tasks_thread_created(self);
    if (!is_new)
        return number >=
               (sim.settings->separate_threads ? RECORD_MAX_BANKS : sim.settings->unshared_banks);
    if (number == RECORD_MAX_BANKS) {
        tool_notice("a thread was refused: a process had too many alive at once");
        return false;
    }
    struct record_bank *bank = vm_thread_bank(thread);
    if (!(number ? mapping_add_bank(bank) : mapping_adopt(&first_mapping, bank)))
        return false;
    self->vm = thread;
    self->bank = bank;
    self->bank_number = number;
    call_stack_init(self);
    python_thread_init(self);
    simulate_init(self);
    if (sim.follows_data)
        data_thread_init(self);
    publish(&sim.record->header.bank_count, number + 1);
    return true;
}

void tool_thread_renamed(struct vm_thread *thread) {
    SYSCALL(prctl, PR_GET_NAME, sim_thread(thread)->entry->name);
}

void tool_thread_started(struct vm_thread *thread) {
    static struct record_thread unlisted;
    struct sim_thread *self = sim_thread(thread);
    memcpy(self->inherited, self->bank->totals, sizeof self->inherited);
    for (unsigned budget = 0; budget < BUDGET_COUNT; budget++)
        self->deadlines[budget] = UINT64_MAX;
    if (has_bursts() && !self->bank->totals[EVENT_IR])
        bursts_start(self);
    windows_start(self);

    lock_take(&sim.lock);
    uint32_t number = sim.record->header.thread_count;
    self->entry = number < RECORD_MAX_THREADS ? &sim.record->threads[number] : &unlisted;
    *self->entry = (struct record_thread){.tid = thread->tid, .bank = self->bank_number};
    if (!thread->owns_process) {
        self->entry->borrower_pid = (int32_t)SYSCALL(getpid, 0);
        self->entry->lender_tid = thread->creator_tid;
    }
    tool_thread_renamed(thread);
    if (self->entry != &unlisted)
        publish(&sim.record->header.thread_count, number + 1);
    lock_release(&sim.lock);
    tasks_thread_started(self);
    turn_ends_start(self);
    totals_end_epoch(self);
    if (sim.follows_data)
        data_thread_started(self);
    sampling_reset(self);
    pmu_tell(self, PMU_THREAD_STARTED);
}

void tool_thread_ended(struct vm_thread *thread) {
    struct sim_thread *self = sim_thread(thread);
    if (thread == vm_current_thread())
        tool_thread_renamed(thread);
    tasks_thread_ended(self);
    if (sim.follows_data)
        data_thread_ended(self);
    if (sim.has_valgrind_models)
        sharing_end_thread(self);
    call_stack_close_all(self);
    named_regions_end_all(self);
    totals_end_epoch(self);
    publish(&self->entry->finished, 1);
    pmu_tell(self, PMU_THREAD_ENDING);
}

void threads_restart_in_child(struct sim_thread *self) {
    self->bank_number = 0;
    named_regions_restart_in_child(self);
    if (sim.follows_data)
        data_restart_in_child(self);
    publish(&sim.record->header.bank_count, 1);
    tool_thread_started(self->vm);
}

static long read_names(void *unused) {
    (void)unused;
    uint32_t count = sim.record->header.thread_count;
    for (struct record_thread *entry = sim.record->threads; entry < sim.record->threads + count;
         entry++) {
        if (entry->finished)
            continue;
        char path[48], name[sizeof entry->name] = "";
        format(path, sizeof path, "/proc/self/task/%d/comm", entry->tid);
        long fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
        long size = SYSCALL(read, fd, name, sizeof name);
        SYSCALL(close, fd);
        if (size > 0) {
            name[size - 1] = 0; /* the newline */
            memcpy(entry->name, name, sizeof name);
        }
    }
    return 0;
}

void threads_note_names(void) {
    uint32_t count = sim.record->header.thread_count, finished = 0;
    while (finished < count && sim.record->threads[finished].finished)
        finished++;
    if (count > 1 && finished < count)
        descriptors_provide(vm_current_thread(), (struct descriptor_need){.count = 1, .kept = -1},
                            read_names, NULL);
}
