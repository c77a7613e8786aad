/* The run's threads as perf sees them: a task lasts from its clone to its exit, through any number
 * of execs and so of records. Its totals start when it is first seen, and never shrink. */
#pragma once

#include "reports/base/array.h"
#include "reports/base/map.h"
#include "reports/record/tally.h"
#include "tools/host/usage.h"

struct task {
    uint32_t index;
    pid_t pid, tid;
    char name[THREAD_NAME_SIZE];
    bool ended;
    uint32_t cpu; /* for per-CPU counters a task stays on one CPU: the first that it may use */
    struct quantities totals;

    const struct record_file *file; /* NULL while it is in no record, as in the midst of an exec */
    uint32_t thread;                /* index into file->record->threads */
    uint32_t record_id;             /* of the latest record that it was in */
    struct quantities last;         /* the latest reading, valid for the bits in `known` */
    uint64_t known;
    uint64_t named_ns; /* when the name was read */
    uint64_t ended_ns;
};

struct tasks {
    ARRAY(struct task *) all;  /* oldest first */
    ARRAY(struct task *) live; /* in no order */
    struct map by_tid, by_thread;
    uint64_t wanted; /* the quantities to read when a task starts or ends */
};

/* The latest task with this tid, or NULL; the second leaves out one that has ended. */
struct task *tasks_find_any(const struct tasks *tasks, pid_t tid);
struct task *tasks_find(const struct tasks *tasks, pid_t tid);
struct task *tasks_find_thread(const struct tasks *tasks, uint32_t record_id, uint32_t thread);
struct task *tasks_add(struct tasks *tasks, pid_t pid, pid_t tid);
void tasks_end(struct tasks *tasks, struct task *task);
void tasks_free(struct tasks *tasks);

/* From now on the task's simulated events come from this thread of this record. */
void task_enter(struct tasks *tasks, struct task *task, const struct record_file *file,
                uint32_t thread);

/* Takes a last reading from the task's record. */
void task_leave(struct tasks *tasks, struct task *task);

/* Brings at least these quantities of the totals up to date. */
void task_refresh(struct task *task, uint64_t wanted);

/* Chooses its CPU anew. */
void task_place(struct task *task);

/* Returns whether the name has changed. */
bool task_refresh_name(struct task *task);
