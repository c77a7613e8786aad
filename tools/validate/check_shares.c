/* Compares each hot function's share of the simulated cycles, and of Time, with its share of real
 * samples. */
#include "tools/validate/validation.h"

#include "reports/base/text.h"
#include "tools/host/time_sampler.h"

#include <math.h>

enum {
    NANOSECONDS_PER_SAMPLE = 250000,
    CYCLES_PER_SAMPLE = 750019, /* a prime, so that no loop keeps step with it */
    FEWEST_SAMPLES = 100,
    ENOUGH_SAMPLES = 4000,
    HOTTEST = 5,
    SMALLEST_PERCENT = 2,
    CYCLES_TOLERANCE = 15, /* in percentage points, like the next */
    TIME_TOLERANCE = 8,
};

/* Returns 0, or the negative errno with which the event failed to open. */
static int sample_runs(struct validation *validation, struct counter_event event, uint64_t period,
                       size_t most_runs, size_t *runs) {
    for (*runs = 0; *runs < most_runs && validation->seen.samples.total < ENOUGH_SAMPLES; ++*runs) {
        struct native_run run;
        validation_expect_run(validation, native_start(&run, &validation->command));
        int error = sampler_watch(&run, event, period, &validation->seen);
        if (error) {
            native_cancel(&run);
            return error;
        }
        validation_expect_run(validation, native_finish(&run));
    }
    return 0;
}

static void add_hottest(const struct place_counts *by_function, struct place_counts *chosen) {
    for (size_t i = 0; i < by_function->all.count && i < HOTTEST; i++)
        if (100 * by_function->all.items[i].count >= SMALLEST_PERCENT * by_function->total)
            place_counts_add(chosen, by_function->all.items[i].place, 1);
}

struct sampling {
    const struct place_counts *by_place;
    uint64_t samples;
    double distortion; /* by which any share may be off, as a fraction of it */
};

static struct estimate real_share(const struct sampling *real, uint64_t count, double simulated) {
    double samples = (double)real->samples;
    struct estimate share =
        estimate_share((double)count / (double)real->by_place->total * samples, samples);
    share.noise = fmax(share.noise, real->distortion * fmax(share.value, simulated));
    return share;
}

static void add_rows(struct validation *validation, struct row row,
                     const struct place_counts *simulated_by_place, struct sampling real) {
    struct place_counts simulated = {0};
    struct place_counts sampled = {0};
    struct place_counts chosen = {0};
    functions_group(&validation->functions, simulated_by_place, &simulated);
    functions_group(&validation->functions, real.by_place, &sampled);
    add_hottest(&simulated, &chosen);
    if (row.source)
        add_hottest(&sampled, &chosen);
    ARRAY_EACH (struct place_count, function, &chosen.all) {
        row.subject = validation_function_name(validation, function->place);
        row.value =
            100.0 * (double)place_counts_get(&simulated, function->place) / (double)simulated.total;
        if (row.source)
            row.reference =
                real_share(&real, place_counts_get(&sampled, function->place), row.value);
        findings_add(validation->table, row);
        if (!row.source)
            break;
    }
    place_counts_free(&simulated);
    place_counts_free(&sampled);
    place_counts_free(&chosen);
}

void check_shares(struct validation *validation) {
    const struct counter_event cycles = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES};
    const struct counter_event cpu_clock = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK};
    struct row row = {
        .event = "share", .is_share = true, .tolerance = CYCLES_TOLERANCE, .source = "pmu-samples"};
    size_t runs = validation->options->runs;
    validation_progress(validation, "sampling native runs");
    if (!validation->simulation.cycles.total) {
        sample_runs(validation, SAMPLER_NO_SAMPLES, 1, 1, &row.runs);
        return;
    }
    int error = sample_runs(validation, cycles, CYCLES_PER_SAMPLE, runs, &row.runs);
    if (error || !validation->seen.samples.total) {
        row.source = "cpu-clock";
        error = sample_runs(validation, cpu_clock, NANOSECONDS_PER_SAMPLE, runs, &row.runs);
    }
    uint64_t samples = validation->seen.samples.total;
    row.note =
        findings_text(validation->table, "of %s samples in user mode", text_count(samples).text);
    if (validation->seen.lost)
        row.note = findings_text(validation->table, "%s; %s more were lost", row.note,
                                 text_count(validation->seen.lost).text);
    if (error || samples < FEWEST_SAMPLES) {
        row.source = NULL;
        row.note = error ? validation_explain(validation, error) : "too short to sample";
    }
    add_rows(validation, row, &validation->simulation.cycles,
             (struct sampling){&validation->seen.samples, samples, 0});
}

static bool needs_one_core(const struct simulation *simulation) {
    uint64_t busy =
        simulation_total(simulation, EVENT_TIME) - simulation_total(simulation, EVENT_WAIT);
    return busy <= simulation->run_time_ns + simulation->run_time_ns / 8;
}

void check_time_shares(struct validation *validation) {
    if (!validation_estimates_time(validation))
        return;
    struct row row = {.event = "time-share", .is_share = true, .tolerance = TIME_TOLERANCE};
    struct time_samples samples = {.files = &validation->files};
    validation_progress(validation, "sampling elapsed time");
    samples.shares_core = needs_one_core(&validation->simulation);
    for (; !row.note && row.runs < validation->options->runs && samples.ticks < ENOUGH_SAMPLES;
         row.runs++) {
        int status;
        int error = time_sampler_run(&validation->command, &samples, &status);
        row.note = validation_tracing_problem(validation, error, status);
    }
    if (!row.note && (samples.ticks < FEWEST_SAMPLES || !samples.nanoseconds.total))
        row.note = "too short to sample";
    struct sampling real = {&samples.nanoseconds, samples.ticks, 0};
    if (!row.note) {
        /* While a thread waits for a core, those that wait for it seem to be blocked for longer. */
        if (validation->simulation.thread_count > 1)
            real.distortion = (double)samples.lost_ns / (double)samples.nanoseconds.total;
        row.source = "wall-clock";
        row.note = findings_text(validation->table, "of %s samples of each thread's elapsed time",
                                 text_count(samples.ticks).text);
    }
    add_rows(validation, row, &validation->simulation.times, real);
    place_counts_free(&samples.nanoseconds);
}
