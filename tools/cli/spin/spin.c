/* Chooses the functions worth examining, and records what was found in them; see spin.h. */
#include "tools/cli/spin/spin.h"

#include "reports/analysis/spinning.h"
#include "reports/base/check.h"
#include "tools/cli/spin/loops.h"
#include "tools/cli/spin/path.h"
#include "tools/cli/spin/shares.h"

#include <math.h>

/* Shares of the instructions, or of the time spent running. */
static const double WORTH_EXAMINING = 0.001, WORTH_RECORDING = 0.005;

/* A pause takes more cycles or nanoseconds than this. In instructions, nothing is slow. */
static const double SLOW[SPIN_EVENT_COUNT] = {[SPIN_IR] = 1, [SPIN_CYCLES] = 8, [SPIN_TIME] = 2};

/* A short run's start-up is not examined for amounts that nobody would notice. */
static const double NEGLIGIBLE[SPIN_EVENT_COUNT] = {
    [SPIN_IR] = 4e4, [SPIN_CYCLES] = 2e5, [SPIN_TIME] = 6e4};

enum { FEWEST_TURNS = 16 };

struct marking {
    struct profile *profile;
    int wholes[SPIN_EVENT_COUNT];    /* events of the profile; -1 for one that it lacks */
    int wait;                        /* likewise */
    double totals[SPIN_EVENT_COUNT]; /* the time is without waits */
    ARRAY(struct flows) parts;       /* those in which something spun */
};

static void add_totals(const struct marking *marking, const struct profile_part *part,
                       double totals[SPIN_EVENT_COUNT]) {
    for (size_t i = 0; i < SPIN_EVENT_COUNT; i++)
        totals[i] += marking->wholes[i] < 0 ? 0 : (double)part->totals[marking->wholes[i]];
    totals[SPIN_TIME] -= marking->wait < 0 ? 0 : (double)part->totals[marking->wait];
}

/* Pausing and yielding take few instructions and much time, so both are weighed. */
static size_t slowest_measure(const struct marking *marking) {
    size_t measure = SPIN_TIME;
    while (marking->wholes[measure] < 0)
        measure--;
    return measure;
}

/* Of a function: the costs that could be spin-waiting. */
struct weight {
    double instructions, time;
    uint64_t calls; /* into the function */
};

struct weighing {
    const struct flows *flows;
    size_t time_event;
    double slow; /* the time for each instruction from which code may be pausing or yielding */
    struct weight *weights;
};

/* Most code runs once in a call and at the usual speed, and need not be decoded at all. */
static void weigh(const struct weighing *weighing, uint32_t function, uint64_t executions,
                  uint64_t instructions, uint32_t values) {
    struct weight *weight = &weighing->weights[function];
    double time = (double)profile_value(weighing->flows->profile, values, weighing->time_event);
    if (executions / 2 > weight->calls || time > weighing->slow * (double)instructions) {
        weight->instructions += (double)instructions;
        weight->time += time;
    }
}

/* Only instructions and short calls that ran often count. The caller frees the weights. */
static void weigh_functions(struct weighing *weighing, uint64_t fewest) {
    const struct flows *flows = weighing->flows;
    const struct profile *profile = flows->profile;
    weighing->weights = memory_allocate(profile->functions.count + 1, sizeof *weighing->weights);
    ARRAY_EACH (const struct profile_call, call, &flows->part->calls) {
        weighing->weights[call->callee].calls += call->count;
    }
    ARRAY_EACH (const struct profile_cost, cost, &flows->part->costs) {
        uint64_t instructions = profile_value(profile, cost->values, flows->instructions_event);
        if (instructions >= fewest && cost->position.address)
            weigh(weighing, cost->function, instructions, instructions, cost->values);
    }
    ARRAY_EACH (const struct profile_call, call, &flows->part->calls) {
        if (call->count < fewest || !call->site.address)
            continue;
        uint64_t instructions = profile_value(profile, call->values, flows->instructions_event);
        if (instructions / call->count <= PATH_MAX_STEPS)
            weigh(weighing, call->caller, call->count, instructions, call->values);
    }
}

static void examine_part(struct marking *marking, const struct profile_part *part) {
    double totals[SPIN_EVENT_COUNT] = {0};
    add_totals(marking, part, totals);
    size_t measure = slowest_measure(marking);
    if (!(totals[measure] > marking->totals[measure] * WORTH_EXAMINING * WORTH_EXAMINING))
        return;
    /* A turn that yields lasts as long as some thousand instructions. */
    uint64_t fewest = FEWEST_TURNS + (uint64_t)(totals[SPIN_IR] * WORTH_EXAMINING / 1000);
    struct flows flows = {marking->profile, part,
                          .instructions_event = (size_t)marking->wholes[SPIN_IR]};
    struct weighing weighing = {&flows, (size_t)marking->wholes[measure], .slow = SLOW[measure]};
    weigh_functions(&weighing, fewest);
    double least_instructions = fmax(totals[SPIN_IR] * WORTH_EXAMINING, NEGLIGIBLE[SPIN_IR]);
    double least_time = fmax(totals[measure] * WORTH_EXAMINING, NEGLIGIBLE[measure]);
    bool has_spun = false;
    for (uint32_t function = 0; function < marking->profile->functions.count; function++)
        if (weighing.weights[function].instructions > least_instructions ||
            weighing.weights[function].time > least_time)
            has_spun |= loops_find_spins(&flows, function, fewest);
    free(weighing.weights);
    if (has_spun)
        ARRAY_PUSH(&marking->parts, flows);
    else
        flows_free(&flows);
}

static bool is_worth_recording(const struct marking *marking, size_t measure) {
    double sum = 0;
    ARRAY_EACH (const struct flows, flows, &marking->parts) {
        sum += shares_estimate(flows, (size_t)marking->wholes[measure]);
    }
    return sum > marking->totals[measure] * WORTH_RECORDING;
}

static void record(const struct marking *marking) {
    for (size_t i = 0; i < SPIN_EVENT_COUNT && marking->wholes[i] >= 0; i++) {
        int spin = profile_add_event(marking->profile, SPIN_EVENTS[i].name, SPIN_EVENTS[i].meaning);
        CHECK(spin >= 0);
        ARRAY_EACH (const struct flows, flows, &marking->parts) {
            shares_record(marking->profile, (struct profile_part *)flows->part, flows,
                          (size_t)marking->wholes[i], (size_t)spin);
        }
    }
}

static void add_notice(const struct marking *marking) {
    static const char *const UNITS[] = {"instructions", "cycles", "processor time"};
    struct profile *profile = marking->profile;
    size_t measure = slowest_measure(marking);
    int spin = profile_find_event(profile, SPIN_EVENTS[measure].name);
    double sum = 0;
    ARRAY_EACH (const struct flows, flows, &marking->parts) {
        sum += (double)flows->part->totals[spin];
    }
    char *text = memory_format(
        "%.1f%% of the %s went to spin-waiting, not work; the event %s shows where. A native run "
        "may spin much more or less%s",
        100 * sum / marking->totals[measure], UNITS[measure], SPIN_EVENTS[measure].name,
        measure == SPIN_TIME ? ", and so differ from the estimated times" : "");
    profile_add_notice(profile, text);
    free(text);
}

void spin_mark(struct profile *profile, size_t first_part) {
    struct marking marking = {profile, .wait = profile_find_event(profile, "Wait")};
    for (size_t i = 0; i < SPIN_EVENT_COUNT; i++)
        marking.wholes[i] = profile_find_event(profile, SPIN_EVENTS[i].whole);
    CHECK(marking.wholes[SPIN_IR] >= 0);
    for (size_t i = first_part; i < profile->parts.count; i++)
        add_totals(&marking, profile->parts.items[i], marking.totals);
    for (size_t i = first_part; i < profile->parts.count; i++)
        examine_part(&marking, profile->parts.items[i]);
    if (is_worth_recording(&marking, SPIN_IR) ||
        is_worth_recording(&marking, slowest_measure(&marking))) {
        record(&marking);
        add_notice(&marking);
    }
    ARRAY_EACH (struct flows, flows, &marking.parts) {
        flows_free(flows);
    }
    ARRAY_FREE(&marking.parts);
}
