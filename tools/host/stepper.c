/* The single-stepper; see stepper.h.
 *
 * At each stop it looks at the instruction to come, and counts it once it has retired, so one that
 * faults counts for nothing. System calls are not stepped but traced, and count on entry, since
 * some never return. Repeated string instructions and the vDSO run freely up to a breakpoint. */
#include "tools/host/stepper.h"

#include "isa/host/step.h"
#include "tools/host/tracer.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    HANDLER_ENTERED = SIGTRAP, /* the si_code of the stop before a signal handler's first step */
    STOPS_PER_PROGRESS = 1024,
    TRAP_BIT = 1 << (SIGTRAP - 1),
};

struct task {
    pid_t tid;
    int request; /* how it was last resumed */
    bool in_syscall, has_breakpoint;

    bool has_next; /* whether `next` is yet to be counted */
    struct step_position next;
    struct place next_place;
    code_mappings mappings;
    struct step_reservation reservation;

    /* What the stepper changes while the task is in user mode, and undoes for the kernel. */
    bool is_adjusted, blocks_trap;
    cpu_set_t own_cpus;
};

struct stepper {
    struct tracer tracer;
    const struct step_options *options;
    struct step_result *result;
    ARRAY(struct task) tasks;
    uint32_t vdso;
    uint64_t stops;
    cpu_set_t shared_cpu;
};

static struct task *find_task(struct stepper *stepper, pid_t tid) {
    ARRAY_EACH (struct task, task, &stepper->tasks) {
        if (task->tid == tid)
            return task;
    }
    stepper->result->thread_count++;
    ARRAY_PUSH(&stepper->tasks, (struct task){.tid = tid});
    return &ARRAY_LAST(&stepper->tasks);
}

static void forget_task(struct stepper *stepper, struct task *task) {
    ARRAY_FREE(&task->mappings);
    *task = stepper->tasks.items[--stepper->tasks.count];
}

static void resume(struct task *task, int request, int signal) {
    task->request = request;
    ptrace(request, task->tid, NULL, (long)signal);
}

/* Returns whether SIGTRAP was blocked before. */
static bool block_trap(const struct task *task, bool blocked) {
    uint64_t mask = 0;
    ptrace(PTRACE_GETSIGMASK, task->tid, sizeof mask, &mask);
    uint64_t changed = blocked ? mask | TRAP_BIT : mask & ~(uint64_t)TRAP_BIT;
    if (changed != mask)
        ptrace(PTRACE_SETSIGMASK, task->tid, sizeof changed, &changed);
    return mask & TRAP_BIT;
}

/* Stepping with SIGTRAP blocked would unblock it for good and drop the program's handler, so the
 * stepper unblocks it meanwhile. It also moves the task to its own CPU, where steps are much
 * faster. The program must notice neither change. */
static void adjust_for_stepping(const struct stepper *stepper, struct task *task) {
    if (task->is_adjusted)
        return;
    task->is_adjusted = true;
    task->mappings.count = 0;
    task->blocks_trap = block_trap(task, false);
    if (sched_getaffinity(task->tid, sizeof task->own_cpus, &task->own_cpus) == 0)
        sched_setaffinity(task->tid, sizeof stepper->shared_cpu, &stepper->shared_cpu);
}

static void undo_adjustments(struct task *task) {
    if (!task->is_adjusted)
        return;
    task->is_adjusted = false;
    if (task->blocks_trap)
        block_trap(task, true);
    sched_setaffinity(task->tid, sizeof task->own_cpus, &task->own_cpus);
}

static void retire(struct stepper *stepper, struct task *task) {
    if (task->has_next && task->next_place.file != stepper->vdso) {
        struct step_counts *counts = &stepper->result->counts;
        counts->instructions++;
        counts->branches += (task->next.traits & STEP_BRANCH) != 0;
        counts->conditional_branches += (task->next.traits & STEP_CONDITIONAL) != 0;
        counts->indirect_branches += (task->next.traits & STEP_INDIRECT) != 0;
        place_counts_add(&stepper->result->executions, task->next_place, 1);
    }
    task->has_next = false;
}

static void look_ahead(struct stepper *stepper, struct task *task, struct step_position position) {
    task->has_next = !position.in_interrupted_syscall;
    if (!task->has_next)
        return;
    adjust_for_stepping(stepper, task);
    task->next = position;
    task->next_place =
        code_mappings_locate(&task->mappings, stepper->options->files, task->tid, position.address);
}

/* Lets the steps that other tasks have begun come to their end, and leaves the stops to be
 * reported. A task that job control has stopped never ends its step, so the wait is bounded. */
static void await_other_steps(const struct stepper *stepper, const struct task *task) {
    enum { MOST_PAUSES = 1000, PAUSE_MICROSECONDS = 100 };
    ARRAY_EACH (const struct task, other, &stepper->tasks) {
        for (int i = 0; other != task && other->request == PTRACE_SINGLESTEP && i < MOST_PAUSES;
             i++) {
            siginfo_t info = {0};
            if (waitid(P_PID, (id_t)other->tid, &info,
                       WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0 ||
                info.si_pid)
                break;
            usleep(PAUSE_MICROSECONDS);
        }
    }
}

/* Where the simulator shows the program another result than the host would, or where a step would
 * break an atomic sequence, this carries out the next instruction on the task's behalf. */
static bool emulate(const struct stepper *stepper, struct task *task) {
    if (task->next.traits & STEP_EXCLUSIVE) {
        await_other_steps(stepper, task);
        return step_run_exclusive(task->tid, &task->reservation);
    }
    if (task->next.traits & STEP_SHOWS_CPU)
        return step_show_simulated_cpu(task->tid, &task->next,
                                       &stepper->options->settings->cpu.identity);
    return task->next.traits & STEP_SYSCALL && task->next.syscall == SYS_rseq &&
           step_refuse_syscall(task->tid, &task->next, ENOSYS);
}

static bool run_freely_to(struct task *task, uint64_t address) {
    task->has_breakpoint = step_set_breakpoint(task->tid, address);
    if (task->has_breakpoint)
        resume(task, PTRACE_CONT, 0);
    return task->has_breakpoint;
}

/* Resumes a task that has stopped between two instructions. */
static void advance(struct stepper *stepper, struct task *task, struct step_position position) {
    bool after_call = task->next.traits & STEP_BRANCH && task->next_place.file != stepper->vdso;
    look_ahead(stepper, task, position);
    while (task->has_next && emulate(stepper, task) && step_locate(task->tid, &position)) {
        retire(stepper, task);
        look_ahead(stepper, task, position);
    }
    uint64_t return_address;
    if (after_call && task->next_place.file == stepper->vdso &&
        step_return_address(task->tid, &return_address) && run_freely_to(task, return_address))
        return;
    bool is_syscall = task->has_next && task->next.traits & STEP_SYSCALL;
    if (is_syscall)
        undo_adjustments(task);
    resume(task, is_syscall ? PTRACE_SYSCALL : PTRACE_SINGLESTEP, 0);
}

static void on_syscall(struct stepper *stepper, struct task *task) {
    struct step_position position;
    task->in_syscall = !task->in_syscall;
    if (task->in_syscall) {
        retire(stepper, task);
        resume(task, PTRACE_SYSCALL, 0);
    } else if (step_locate(task->tid, &position)) {
        advance(stepper, task, position);
    }
}

static void on_signal(struct stepper *stepper, struct task *task, int signal) {
    struct step_position position;
    siginfo_t info;
    if (!step_locate(task->tid, &position) || ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &info))
        return; /* killed meanwhile */
    if (task->has_breakpoint)
        task->has_breakpoint = !step_clear_breakpoint(task->tid);
    bool moved = position.address != task->next.address;
    bool is_ours = signal == SIGTRAP && info.si_code > 0 && info.si_code != SI_KERNEL &&
                   (moved || !(task->next.traits & STEP_TRAPS));
    if (!is_ours) {
        if (moved) /* as after a trap instruction */
            retire(stepper, task);
        look_ahead(stepper, task, position);
        undo_adjustments(task);
        resume(task, PTRACE_SINGLESTEP, signal);
    } else if (info.si_code == HANDLER_ENTERED) {
        advance(stepper, task, position);
    } else if (!moved && task->next.traits & STEP_REPEATS) {
        if (!run_freely_to(task, position.next_address))
            resume(task, PTRACE_SINGLESTEP, 0);
    } else {
        retire(stepper, task);
        advance(stepper, task, position);
    }
}

/* The thread that execs takes over the process's id, and its own vanishes without an exit. */
static void on_exec(struct stepper *stepper, pid_t pid) {
    struct task *task = find_task(stepper, tracer_former_id(pid));
    retire(stepper, task);
    if (task->tid != pid)
        forget_task(stepper, task);
    task = find_task(stepper, pid);
    ARRAY_FREE(&task->mappings);
    *task = (struct task){.tid = pid, .in_syscall = true};
    step_show_simulated_start(pid, &stepper->options->settings->cpu.identity);
    resume(task, PTRACE_SYSCALL, 0);
}

static void on_stop(void *context, pid_t tid, int status) {
    struct stepper *stepper = context;
    const struct step_options *options = stepper->options;
    struct task *task = find_task(stepper, tid);
    int event = status >> 16;
    struct step_position position;
    if (event == PTRACE_EVENT_EXEC)
        on_exec(stepper, tid);
    else if (event && task->request)
        resume(task, task->request, 0);
    else if (event && step_locate(tid, &position)) /* a new task's first stop */
        advance(stepper, task, position);
    else if (WSTOPSIG(status) == TRACER_SYSCALL_STOP)
        on_syscall(stepper, task);
    else
        on_signal(stepper, task, WSTOPSIG(status));
    stepper->tracer.wants_end = stepper->result->counts.instructions > options->limit;
    if (options->progress && ++stepper->stops % STOPS_PER_PROGRESS == 0)
        options->progress(options->context, stepper->result->counts.instructions);
}

static void on_end(void *stepper, pid_t tid) {
    forget_task(stepper, find_task(stepper, tid));
}

int stepper_run(const struct native_command *command, const struct step_options *options,
                struct step_result *result) {
    *result = (struct step_result){0};
    struct native_run run;
    int error = tracer_start(&run, command);
    if (error)
        return error;
    struct stepper stepper = {{&stepper, on_stop, .ended = on_end},
                              options,
                              result,
                              .vdso = string_pool_add(options->files, PLACE_VDSO)};
    cpu_set_t own_cpus;
    int cpu = sched_getcpu();
    if (cpu >= 0 && sched_getaffinity(0, sizeof own_cpus, &own_cpus) == 0)
        CPU_SET(cpu, &stepper.shared_cpu);
    bool pinned = sched_setaffinity(0, sizeof stepper.shared_cpu, &stepper.shared_cpu) == 0;

    error = tracer_follow(&stepper.tracer, &run);
    if (pinned)
        sched_setaffinity(0, sizeof own_cpus, &own_cpus);
    ARRAY_EACH (struct task, task, &stepper.tasks) {
        ARRAY_FREE(&task->mappings);
    }
    ARRAY_FREE(&stepper.tasks);
    result->reached_limit = stepper.tracer.wants_end;
    result->status = run.status;
    return error;
}
