/* Compares simulated totals with the PMU's counters, and cycles with user time where there is no
 * PMU. */
#include "reports/base/array.h"
#include "tools/validate/validation.h"

#include <math.h>
#include <string.h>

const struct tolerance PMU_EVENTS[] = {
    {"instructions", 1},      {"branches", 1},          {"conditional-branches", 1},
    {"indirect-branches", 1}, {"cycles", 40},           {"branch-misses", 50},
    {"L1-dcache-loads", 10},  {"L1-dcache-stores", 10}, {"L1-dcache-load-misses", 50},
    {"cache-references", 50}, {"cache-misses", 50},     {"LLC-loads", 50},
    {"LLC-load-misses", 50},  {"dTLB-load-misses", 50}, {NULL, 0},
};

enum { PMU_EVENT_COUNT = LENGTH_OF(PMU_EVENTS) - 1 };

/* Interrupts and other processes cause misses of their own. Fewer than this many, or fewer than one
 * in so many instructions, say nothing about the program. */
enum { FEWEST_MISSES = 10000, INSTRUCTIONS_PER_MISS = 10000 };

void validation_time_cycles(struct validation *validation, struct row *row) {
    const struct timing *timing = validation_timing(validation);
    if (!timing_cycles(timing, &row->reference)) {
        row->note = findings_text(validation->table, "too short to time: under %d ms in user mode",
                                  TIMING_SHORTEST_MS);
        return;
    }
    double seconds = timing_user_seconds(timing).value;
    row->source = "user-time";
    row->runs = timing->cpu_seconds.count;
    row->note = findings_text(validation->table, "%.3f s of user time at a measured %.2f GHz",
                              seconds, row->reference.value / seconds / 1e9);
}

static void take_reference(struct validation *validation, struct row *row,
                           const struct real_event *real, const struct measurement *measured) {
    row->value = (double)named_event_value(&real->composed, &validation->simulation.totals);
    row->source = "pmu";
    row->reference = estimate_count(&measured->counts);
    row->runs = measured->counts.count;
    row->is_scaled = measured->is_scaled;
    row->note = real->difference;
    bool is_cycles = real->composed.parts == QUANTITY_BIT(EVENT_CYCLES);
    if (is_cycles)
        row->reference = estimate_time(&measured->counts);

    double instructions = (double)simulation_total(&validation->simulation, EVENT_IR);
    bool is_miss = !is_cycles && quantities_model(real->composed.parts) != MODEL_COUNT;
    double fewest =
        is_miss ? fmax(FEWEST_MISSES, instructions / INSTRUCTIONS_PER_MISS) : FEWEST_MISSES;
    /* A real core hardly ever takes one cycle for each instruction, to within a thousandth. */
    bool is_emulated = is_cycles && fabs(row->reference.value - instructions) < instructions / 1000;
    row->is_too_weak = is_emulated || fmax(row->value, row->reference.value) < fewest;
    if (is_emulated)
        row->note = "the real counter gives one cycle for each instruction, as an emulator's does";
    else if (row->is_too_weak)
        row->note =
            "too few to tell from the counter's own over-count and from other work on the core";
    else if (row->reference.value == 0)
        row->note = "the real counter reads zero: distrust it, and run `simprof validate` alone";
    else if (measured->is_scaled)
        row->note =
            "the counter shared the PMU, so the reference is scaled up from part of the run";
}

static bool is_stepped(const char *event) {
    uint64_t parts = named_event_find(event)->parts;
    return parts & (QUANTITY_BIT(EVENT_IR) | QUANTITY_BIT(EVENT_BRANCHES) | QUANTITY_BIT(EVENT_BC) |
                    QUANTITY_BIT(EVENT_BI));
}

/* `measured` has an error or readings. */
static void add_rows(struct validation *validation, struct row row, const struct real_event *real,
                     const struct measurement *measured, const char *why_not_stepped) {
    struct findings *table = validation->table;
    bool is_cycles = strcmp(row.event, "cycles") == 0;
    if (measured->counts.count) {
        struct row counted = row;
        take_reference(validation, &counted, real, measured);
        findings_add(table, counted);
        if (!is_cycles || counted.reference.value > 0)
            return;
    }
    row.note = validation_explain(validation, measured->error);
    if (is_cycles)
        validation_time_cycles(validation, &row);
    else if (is_stepped(row.event) && !why_not_stepped)
        return;
    else if (is_stepped(row.event))
        row.note = why_not_stepped;
    findings_add(table, row);
}

void check_counters(struct validation *validation, const char *why_not_stepped) {
    struct host_pmu pmu = host_pmu_of(host_cpu_name());
    struct real_event events[PMU_EVENT_COUNT];
    int errors[PMU_EVENT_COUNT];
    struct measurement measurements[PMU_EVENT_COUNT];
    size_t count = 0;
    for (size_t i = 0; i < PMU_EVENT_COUNT; i++) {
        events[i] = real_event_of(named_event_find(PMU_EVENTS[i].name), &pmu);
        errors[i] = real_event_probe(&events[i]);
        if (!errors[i] && validation_simulates(validation, &events[i].composed))
            measurements[count++] = real_event_measurement(&events[i]);
    }
    validation_progress(validation, "counting with the PMU");
    validation_expect_run(validation, measure_events(&validation->command, measurements, count,
                                                     validation->options->runs, NULL));
    const struct measurement *next = measurements;
    for (size_t i = 0; i < PMU_EVENT_COUNT; i++) {
        const struct named_event *named = named_event_find(PMU_EVENTS[i].name);
        struct row row = {.event = named->name,
                          .value = (double)named_event_value(named, &validation->simulation.totals),
                          .tolerance = PMU_EVENTS[i].percent};
        if (validation_simulates(validation, named))
            add_rows(validation, row, &events[i],
                     errors[i] ? &(struct measurement){.error = errors[i]} : next++,
                     why_not_stepped);
    }
}
