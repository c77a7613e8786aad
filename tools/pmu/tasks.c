/* A task's totals grow by the difference between one reading and the next, so the readings may come
 * from counters that started earlier, such as a bank that another thread has used. */
#include "tools/pmu/tasks.h"

#include "reports/base/check.h"
#include "tools/host/monotonic.h"

#include <sched.h>
#include <string.h>

#define QUANTITIES_RUNNING (QUANTITIES_SIMULATED & ~QUANTITIES_MIX)

struct task *tasks_find_any(const struct tasks *tasks, pid_t tid) {
    uint32_t index = map_get(&tasks->by_tid, (uint32_t)tid, 0);
    return index == MAP_ABSENT ? NULL : tasks->all.items[index];
}

struct task *tasks_find(const struct tasks *tasks, pid_t tid) {
    struct task *task = tasks_find_any(tasks, tid);
    return task && !task->ended ? task : NULL;
}

struct task *tasks_find_thread(const struct tasks *tasks, uint32_t record_id, uint32_t thread) {
    uint32_t index = map_get(&tasks->by_thread, record_id, thread);
    return index == MAP_ABSENT ? NULL : tasks->all.items[index];
}

void task_place(struct task *task) {
    cpu_set_t allowed;
    if (sched_getaffinity(task->tid, sizeof allowed, &allowed) == 0)
        for (task->cpu = 0; task->cpu < CPU_SETSIZE - 1 && !CPU_ISSET(task->cpu, &allowed);)
            task->cpu++;
}

struct task *tasks_add(struct tasks *tasks, pid_t pid, pid_t tid) {
    struct task *task = memory_allocate(1, sizeof *task);
    task->index = (uint32_t)tasks->all.count;
    task->pid = pid;
    task->tid = tid;
    task_place(task);
    task->known = ~QUANTITIES_SIMULATED; /* the kernel counts from the thread's birth */
    map_set(&tasks->by_tid, (uint32_t)tid, 0, task->index);
    ARRAY_PUSH(&tasks->all, task);
    ARRAY_PUSH(&tasks->live, task);
    return task;
}

void tasks_end(struct tasks *tasks, struct task *task) {
    CHECK(!task->ended);
    task->ended = true;
    task->ended_ns = monotonic_ns();
    size_t place = tasks->live.count - 1;
    while (tasks->live.items[place] != task)
        place--;
    tasks->live.items[place] = tasks->live.items[--tasks->live.count];
}

void tasks_free(struct tasks *tasks) {
    ARRAY_EACH (struct task *, task, &tasks->all)
        free(*task);
    ARRAY_FREE(&tasks->all);
    ARRAY_FREE(&tasks->live);
    map_free(&tasks->by_tid);
    map_free(&tasks->by_thread);
}

static void accumulate(struct task *task, const struct quantities *reading, uint64_t bits) {
    for (uint64_t left = bits; left; left &= left - 1) {
        int i = __builtin_ctzll(left);
        if (!(task->known & QUANTITY_BIT(i))) {
            task->last.of[i] = reading->of[i];
        } else if (reading->of[i] > task->last.of[i]) {
            task->totals.of[i] += reading->of[i] - task->last.of[i];
            task->last.of[i] = reading->of[i];
        }
    }
    task->known |= bits;
}

static void read_published(const struct record_thread *thread, struct quantities *reading) {
    for (int event = 0; event < RUNNING_EVENT_COUNT; event++)
        reading->of[event] = __atomic_load_n(&thread->totals[event], __ATOMIC_RELAXED);
    reading->of[EVENT_CYCLES] /= TICKS_PER_CYCLE;
}

static bool read_bank(const struct task *task, struct quantities *reading) {
    uint32_t bank = RECORD_COPY(task->file->record->threads[task->thread].bank);
    return bank < RECORD_MAX_BANKS && tally_totals(task->file, (int)bank, reading->of) == 0;
}

void task_refresh(struct task *task, uint64_t wanted) {
    struct quantities reading = {0};
    if (task->ended)
        return;
    uint64_t bits = usage_read(task->tid, wanted, &reading);
    if (task->file) {
        /* The mix has no running totals; adding up the bank takes far longer. */
        if (wanted & QUANTITIES_MIX && read_bank(task, &reading))
            bits |= QUANTITIES_MIX;
        read_published(&task->file->record->threads[task->thread], &reading);
        bits |= QUANTITIES_RUNNING;
    }
    accumulate(task, &reading, bits);
}

/* A thread that was killed never published its last stretch, but its bank has that, on top of what
 * the bank's earlier owners did. */
static void add_unpublished(struct task *task) {
    const struct record_thread *threads = task->file->record->threads;
    struct quantities reading = {0}, earlier = {0};
    if (!read_bank(task, &reading))
        return;
    for (uint32_t i = 0; i < task->thread; i++) {
        if (threads[i].bank == threads[task->thread].bank) {
            read_published(&threads[i], &earlier);
            reading = quantities_since(&reading, &earlier);
        }
    }
    accumulate(task, &reading, QUANTITIES_RUNNING);
}

void task_enter(struct tasks *tasks, struct task *task, const struct record_file *file,
                uint32_t thread) {
    CHECK(thread < RECORD_MAX_THREADS);
    task->file = file;
    task->thread = thread;
    task->record_id = file->id;
    /* A thread's published totals start at 0, but its bank may not. */
    task->known = (task->known | QUANTITIES_RUNNING) & ~QUANTITIES_MIX;
    memset(task->last.of, 0, RUNNING_EVENT_COUNT * sizeof *task->last.of);
    map_set(&tasks->by_thread, task->record_id, thread, task->index);
    struct quantities reading = {0};
    if (tasks->wanted & QUANTITIES_MIX && read_bank(task, &reading))
        accumulate(task, &reading, QUANTITIES_MIX);
    task_refresh_name(task);
}

void task_leave(struct tasks *tasks, struct task *task) {
    task_refresh(task, tasks->wanted);
    if (task->file && !task->file->record->threads[task->thread].finished &&
        tasks->wanted & QUANTITIES_RUNNING)
        add_unpublished(task);
    task_refresh_name(task);
    task->file = NULL;
}

bool task_refresh_name(struct task *task) {
    char name[THREAD_NAME_SIZE] = {0};
    if (!task->ended)
        usage_name(task->tid, name);
    if (!*name && !*task->name && task->file)
        memcpy(name, task->file->record->threads[task->thread].name, sizeof name - 1);
    bool changed = *name && strcmp(name, task->name) != 0;
    if (changed)
        memcpy(task->name, name, sizeof name);
    return changed;
}
