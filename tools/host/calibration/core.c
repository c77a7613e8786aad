/* Calibrates the core: its clock, width, instruction classes, forwarding and branches. */
#include "tools/host/calibration/readings.h"

#include "isa/host/clock.h"

#include <math.h>
#include <stdbool.h>

enum { CYCLES_PER_SAMPLE = 100000, SWEEPS = 4, BRANCH_ROUNDS = 400, BRANCH_WORDS = 1 << 14 };

/* Keeps the lower of two readings. */
static void time_probe(struct probe probe, double *reading) {
    if (!probe.run)
        return;
    struct probe_data data = {0};
    double round = fmax(stopwatch_once(probe, 50, &data), 0.1) * probe.steps;
    double cycles = stopwatch_several(probe, 1 + (uint64_t)(CYCLES_PER_SAMPLE / round), &data);
    *reading = *reading ? fmin(*reading, cycles) : cycles;
}

static double time_branches(uint64_t mask) {
    static uint64_t words[BRANCH_WORDS];
    for (unsigned i = 0; i < BRANCH_WORDS; i++)
        words[i] = stopwatch_random() & mask;
    struct probe_data data = {.cursors = {words}};
    return stopwatch_several(probe_named(PROBE_BRANCH_ON_BIT), BRANCH_ROUNDS, &data);
}

/* Samples that the kernel interrupted are left out. */
static double time_sustained_issue(double best) {
    enum { SAMPLES = 3000, ROUNDS = 4000 };
    struct probe_data data = {0};
    double sum = best, count = 1;
    for (unsigned i = 0; i < SAMPLES; i++) {
        double cycles = stopwatch_once(probe_named(PROBE_ISSUE), ROUNDS, &data);
        sum += cycles < 4 * best ? cycles : 0;
        count += cycles < 4 * best;
    }
    return sum / count;
}

void readings_take_core(struct core_readings *readings) {
    for (unsigned sweep = 0; sweep < SWEEPS; sweep++) {
        for (unsigned class = 0; class < TIMING_CLASS_COUNT; class ++) {
            time_probe(probe_latency(class), &readings->latencies[class]);
            time_probe(probe_interval(class), &readings->intervals[class]);
        }
        for (unsigned name = 0; name < PROBE_BRANCH_ON_BIT; name++)
            time_probe(probe_named(name), &readings->named[name]);
    }
    readings->sustained_issue = time_sustained_issue(readings->named[PROBE_ISSUE]);
    readings->random_branch = time_branches(UINT64_MAX);
    readings->steady_branch = time_branches(0);
    readings->nanoseconds_per_cycle = 1e9 / host_clock_hertz();
}

static void price_classes(struct cpu_model *cpu, const double *latencies, const double *intervals,
                          const double *named) {
    struct class_cost *classes = cpu->classes;
    for (unsigned class = 0; class < TIMING_CLASS_COUNT; class ++) {
        /* Each step of a division probe spends one extra cycle on keeping the dividend large. */
        bool padded = class == TIMING_DIVIDE || class == TIMING_LONG_DIVIDE;
        if (latencies[class])
            classes[class].latency = stopwatch_time(latencies[class] - padded);
        if (intervals[class])
            classes[class].interval = stopwatch_time(intervals[class]);
        if (intervals[class] && classes[class].unit == UNIT_SERIAL)
            classes[class].latency = classes[class].interval;
    }
    /* A core picks an operation's port before it knows when the inputs will come. So where chains
     * cross, as in real code, some ports idle while others have a queue. */
    uint32_t tangled = (uint32_t)(named[PROBE_TANGLED_INTEGER] * CPU_CYCLE);
    for (unsigned class = 0; class < TIMING_CLASS_COUNT; class ++)
        if (classes[class].unit == UNIT_INTEGER && classes[class].interval < tangled)
            classes[class].interval = tangled;
    classes[TIMING_MOVE] = latencies[TIMING_MOVE] < 0.75 ? (struct class_cost){0, 0, UNIT_NONE}
                                                         : classes[TIMING_INTEGER];
    classes[TIMING_ADD_CONSTANT].unit =
        latencies[TIMING_ADD_CONSTANT] < 0.75 ? UNIT_NONE : UNIT_INTEGER;
    classes[TIMING_TO_VECTOR].latency = classes[TIMING_FROM_VECTOR].latency =
        stopwatch_time(named[PROBE_TRANSFER] / 2);
    /* Some adders are a cycle faster when their input comes from another addition. So the latency
     * is the mean of that case and of an addition after a multiplication. */
    classes[TIMING_FLOAT_ADD].latency =
        stopwatch_time((latencies[TIMING_FLOAT_ADD] + named[PROBE_MULTIPLY_THEN_ADD] -
                        latencies[TIMING_FLOAT_MULTIPLY]) /
                       2);

    double apart = intervals[TIMING_FLOAT_ADD] + intervals[TIMING_FLOAT_MULTIPLY];
    classes[TIMING_FLOAT_ADD].unit = classes[TIMING_FLOAT_COMPARE].unit =
        named[PROBE_ADD_AND_MULTIPLY] > 0.9 * apart ? UNIT_FLOAT_MULTIPLY : UNIT_FLOAT_ADD;
    if (named[PROBE_WIDE_INTEGER])
        cpu->wide_factor = stopwatch_time(
            fmin(fmax(named[PROBE_WIDE_INTEGER] / intervals[TIMING_VECTOR_INTEGER], 1), 8));
}

static void price_forwarding(struct cpu_model *cpu, const double *named) {
    cpu->forward_alike = stopwatch_time(named[PROBE_FORWARD_ALIKE] - 1);
    cpu->forward_unlike = stopwatch_time(named[PROBE_FORWARD_UNLIKE] - 1);
    cpu->renames_stack = named[PROBE_FORWARD_STACK] - 1 < 2;
    cpu->forward_vector = stopwatch_time(named[PROBE_FORWARD_VECTOR]);
    cpu->forward_blocked = stopwatch_time(named[PROBE_FORWARD_BLOCKED]);
    double wait = named[PROBE_FORWARD_PAST_STORE] - PROBE_ADDRESS_DELAY;
    cpu->forward_wait = wait > 4 ? stopwatch_time(wait) : 0;

    /* A core may forward stores to loads without delay, but only for so many loads. Its capacity is
     * taken to be twice the loads of the longest probe that is still fast. */
    double much_faster = named[PROBE_FORWARD_ALIKE] / 2;
    enum probe_name longest =
        named[PROBE_FORWARD_SOME] < much_faster ? PROBE_FORWARD_SOME : PROBE_FORWARD_FEW;
    cpu->learned_forwards = named[longest] < much_faster ? 2 * probe_named(longest).steps : 0;
}

void readings_apply_core(const struct core_readings *readings, const struct core_readings *median,
                         struct cpu_model *cpu) {
    const double *named = readings->named;
    cpu->megahertz = (uint32_t)fmin(fmax(1e3 / readings->nanoseconds_per_cycle, 100), 20000);
    price_classes(cpu, readings->latencies, readings->intervals, named);
    cpu->issue_width = (uint32_t)fmin(fmax(1 / named[PROBE_ISSUE] + 0.7, 1), 16);
    cpu->sharing_factor =
        stopwatch_time(fmin(fmax(readings->sustained_issue / named[PROBE_ISSUE], 1), 4));
    price_forwarding(cpu, named);
    cpu->complex_address_time =
        stopwatch_time(round(named[PROBE_COMPLEX_ADDRESS] - named[PROBE_SIMPLE_ADDRESS]));
    cpu->jump_time = stopwatch_time(named[PROBE_JUMP]);
    cpu->call_time = stopwatch_time(named[PROBE_CALL]);
    cpu->indirect_time = stopwatch_time(named[PROBE_INDIRECT]);
    /* The model already charges a taken branch half a cycle's issue slots. Any time beyond one
     * cycle comes from the probe's own branches colliding in the predictor, which varies from run
     * to run, so it is capped. */
    double slots = PROBE_BLOCK_SLOTS + (cpu->issue_width - 1) / 2.0;
    cpu->far_jump_time =
        stopwatch_time(fmin(named[PROBE_SCATTERED_BLOCK] - slots / cpu->issue_width, 1));

    /* Half of the random branches go wrong. The model itself counts the two cycles of the shift and
     * the branch that follow each restart. */
    cpu->mispredict_penalty = stopwatch_time(2 * median->random_branch - median->steady_branch - 2);
}
