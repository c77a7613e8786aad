/* `simprof validate` without a command: lists the host's counters, says why others are missing, and
 * holds both the simulator and each real counter to kernels with known answers. */
#include "tools/validate/validation.h"

#include "isa/host/kernels.h"
#include "tools/base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_EVENTS = 8 };

/* The ways in which a kernel's events can be counted. */
enum method {
    SIMULATOR = 1 << 0,
    COUNTERS = 1 << 1,
    TRAPS = 1 << 2, /* single-stepping and breakpoints, which are slow */
};

static const struct trial {
    const char *name;
    enum host_kernel kernel;
    unsigned methods;
    uint64_t rounds;
    double simulator_tolerance, counter_tolerance;
    const char *events[MOST_EVENTS];
} TRIALS[] = {
    {"loop",
     KERNEL_LOOP,
     SIMULATOR | COUNTERS,
     2000000,
     0,
     1,
     {"instructions", "branches", "conditional-branches", "indirect-branches"}},
    {"loop",
     KERNEL_LOOP,
     SIMULATOR | COUNTERS,
     2000000,
     0,
     10,
     {"L1-dcache-loads", "L1-dcache-stores"}},
    {"short-loop", KERNEL_LOOP, TRAPS, 500, 0, 0, {NULL}},
    {"multiply", KERNEL_MULTIPLY, SIMULATOR | COUNTERS, 5000000, 5, 5, {"cycles"}},
    {"coin-toss", KERNEL_COIN_TOSS, SIMULATOR | COUNTERS, 1000000, 5, 5, {"branch-misses"}},
    {"scatter", KERNEL_SCATTER, SIMULATOR | COUNTERS, 2000000, 5, 30, {"L1-dcache-load-misses"}},
    {"pages", KERNEL_PAGES, SIMULATOR | COUNTERS, 500000, 10, 30, {"dTLB-load-misses"}},
    {"pages", KERNEL_PAGES, COUNTERS, KERNEL_PAGE_COUNT, 0, 1, {"page-faults"}},
    {"flush",
     KERNEL_FLUSH,
     COUNTERS,
     100000,
     0,
     30,
     {"cache-references", "cache-misses", "LLC-loads", "LLC-load-misses"}},
};

/* The clock rate is measured in short bursts, and user time over a whole run. On a host that is
 * merely busy, the two differ by less than this percentage. */
enum { USER_TIME_TOLERANCE = 20 };

static struct quantities known_answers(const struct trial *trial) {
    struct quantities known = {0};
    uint64_t rounds = trial->rounds;
    const struct kernel_cost *each = &HOST_LOOP_ROUND;
    const struct kernel_cost *once = &HOST_LOOP_START_AND_END;
    switch (trial->kernel) {
    case KERNEL_LOOP:
        known.of[EVENT_IR] = rounds * each->instructions + once->instructions;
        known.of[EVENT_BRANCHES] = rounds * each->branches + once->branches;
        known.of[EVENT_BC] = rounds * each->conditional_branches + once->conditional_branches;
        known.of[EVENT_BI] = rounds * each->indirect_branches + once->indirect_branches;
        known.of[EVENT_DR] = rounds * each->reads + once->reads;
        known.of[EVENT_DW] = rounds * each->writes + once->writes;
        known.of[EVENT_SYSCALLS] = 1;
        break;
    case KERNEL_MULTIPLY:
        known.of[EVENT_CYCLES] = rounds * KERNEL_MULTIPLY_CYCLES;
        break;
    case KERNEL_COIN_TOSS:
        known.of[EVENT_BCM] = rounds / 2;
        break;
    case KERNEL_SCATTER:
        known.of[EVENT_D1MR] = rounds;
        break;
    case KERNEL_PAGES:
        known.of[EVENT_DTLB_READ_MISSES] = rounds;
        known.of[QUANTITY_MINOR_FAULTS] = KERNEL_PAGE_COUNT;
        break;
    case KERNEL_FLUSH:
        known.of[EVENT_DR] = known.of[EVENT_D1MR] = rounds;
        known.of[EVENT_L2_READ_MISSES] = known.of[EVENT_DLMR] = rounds;
        break;
    }
    return known;
}

static struct row known_row(const struct trial *trial, const struct named_event *named) {
    struct quantities known = known_answers(trial);
    return (struct row){.event = named->name,
                        .subject = trial->name,
                        .source = "known-answer",
                        .reference = {(double)named_event_value(named, &known), 0}};
}

/* Adds a row for a real counter. Unlike in other rows, the reference is exact here, and the noise
 * is that of the measured value. */
static void add_counter_row(struct findings *table, struct row row, const char *source,
                            struct estimate measured) {
    row.source = source;
    row.value = measured.value;
    row.reference.noise = measured.noise;
    row = findings_judge(table, row);
    if (row.verdict == VERDICT_DISAGREE)
        row.note = row.value == 0 ? "the counter opens but reads zero, so it can't be trusted"
                                  : "the counter is off by more than its known over-count";
    else if (row.verdict == VERDICT_INCONCLUSIVE)
        row.note = "the counter drifts from run to run";
    ARRAY_PUSH(&table->counters, row);
}

static void measure_and_add(struct validation *validation, struct row row, const char *source,
                            struct measurement measurement) {
    validation_expect_run(validation, measure_events(&validation->command, &measurement, 1,
                                                     validation->options->runs, NULL));
    row.runs = measurement.counts.count;
    row.is_scaled = measurement.is_scaled;
    if (row.runs)
        add_counter_row(validation->table, row, source, estimate_count(&measurement.counts));
    else if (!measurement.error)
        ARRAY_PUSH(&validation->table->remarks,
                   findings_text(validation->table, "%s: %s.", row.event,
                                 validation_explain(validation, 0)));
}

static void try_event(struct validation *validation, const struct trial *trial, const char *name) {
    const struct named_event *named = named_event_find(name);
    if (trial->methods & SIMULATOR && validation_simulates(validation, named)) {
        struct row row = known_row(trial, named);
        row.value = (double)named_event_value(named, &validation->simulation.totals);
        row.tolerance = trial->simulator_tolerance;
        findings_add(validation->table, row);
    }
    struct host_pmu pmu = host_pmu_of(host_cpu_name());
    struct real_event real = real_event_of(named, &pmu);
    struct row row = known_row(trial, &real.composed);
    row.tolerance = trial->counter_tolerance;
    if (real_event_probe(&real) == 0)
        measure_and_add(validation, row, named->type == PERF_TYPE_SOFTWARE ? "software" : "pmu",
                        real_event_measurement(&real));
    if (trial->kernel != KERNEL_MULTIPLY)
        return;
    struct row timed = {0};
    validation_time_cycles(validation, &timed);
    row.tolerance = USER_TIME_TOLERANCE;
    row.runs = timed.runs;
    row.note = timed.note;
    if (timed.source)
        add_counter_row(validation->table, row, timed.source, timed.reference);
}

static void try_traps(struct validation *validation, const struct trial *trial,
                      const struct kernel_image *image) {
    struct findings *table = validation->table;
    struct row calls = {
        .event = "calls", .subject = trial->name, .reference = {(double)trial->rounds, 0}};
    measure_and_add(validation, calls, "breakpoint",
                    (struct measurement){.event = {PERF_TYPE_BREAKPOINT, image->function_address}});
    calls.source = "known-answer";
    calls.value = (double)validation->simulation.calls.total;
    findings_add(table, calls);

    struct step_options options = {UINT64_MAX, &validation->files,
                                   .settings = &validation->options->guest.settings};
    struct step_result stepped;
    int error = stepper_run(&validation->command, &options, &stepped);
    if (error)
        ARRAY_PUSH(&table->remarks,
                   findings_text(table, "Single-stepping fails: ptrace: %s.", strerror(-error)));
    else
        add_counter_row(table, known_row(trial, named_event_find("instructions")), "single-step",
                        (struct estimate){(double)stepped.counts.instructions, 0});
    place_counts_free(&stepped.executions);
}

/* A memfd comes first, so that a read-only or noexec /tmp is no obstacle. Under vm.memfd_noexec=1
 * it must be asked to be executable, which older kernels do not understand, and 2 forbids that. */
static int create_executable_file(void) {
    enum { MEMFD_EXECUTABLE = 0x10 }; /* MFD_EXEC, which older headers lack */
    static const char NAME[] = "simprof-kernel";
    int fd = memfd_create(NAME, MFD_CLOEXEC | MEMFD_EXECUTABLE);
    if (fd < 0 && errno == EINVAL)
        return memfd_create(NAME, MFD_CLOEXEC);
    if (fd < 0 && errno == EACCES)
        return open(getenv("TMPDIR") ?: P_tmpdir, O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRWXU);
    return fd;
}

static int store_kernel(const struct kernel_image *image, char *path, size_t path_size) {
    int writable = create_executable_file();
    if (writable < 0 || write(writable, image->bytes, image->size) != (ssize_t)image->size)
        message_fatal("cannot store a built-in kernel: %s", strerror(errno));
    snprintf(path, path_size, "/proc/self/fd/%d", writable);
    int fd = open(path, O_RDONLY); /* a file that is open for writing can't be run */
    if (fd < 0)
        message_fatal("cannot open a built-in kernel: %s: %s", path, strerror(errno));
    close(writable);
    snprintf(path, path_size, "/proc/self/fd/%d", fd);
    return fd;
}

static void run_trial(const struct validation_options *options, struct findings *table,
                      const struct trial *trial) {
    struct kernel_image image;
    char path[32];
    host_kernel_build(trial->kernel, trial->rounds, &image);
    int fd = store_kernel(&image, path, sizeof path);
    char *const command[] = {path, NULL};
    struct validation validation;
    validation_start(&validation, options, table, command);
    for (const char *const *name = trial->events; *name; name++)
        try_event(&validation, trial, *name);
    if (trial->methods & TRAPS)
        try_traps(&validation, trial, &image);
    validation_end(&validation);
    close(fd);
}

void check_host(const struct validation_options *options, struct findings *table) {
    if (!freopen("/dev/null", "r", stdin)) /* leave what the user types ahead alone */
        message_fatal("cannot open /dev/null: %s", strerror(errno));
    for (size_t i = 0; i < LENGTH_OF(TRIALS); i++)
        run_trial(options, table, &TRIALS[i]);
}
