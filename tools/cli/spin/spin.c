/* Chooses the functions worth examining, and records what was found in them; see spin.h. */
#include "tools/cli/spin/spin.h"

#include "reports/analysis/spinning.h"
#include "reports/base/check.h"
#include "reports/base/helper.h"
#include "tools/cli/spin/loops.h"
#include "tools/cli/spin/path.h"
#include "tools/cli/spin/shares.h"

#include <math.h>
#include <stdatomic.h>

/* Shares of the instructions, or of the time spent running. */
static const double WORTH_EXAMINING = 0.001, WORTH_RECORDING = 0.005;

/* A pause takes more cycles or nanoseconds than this. In instructions, nothing is slow. */
static const double SLOW[SPIN_EVENT_COUNT] = {[SPIN_IR] = 1, [SPIN_CYCLES] = 8, [SPIN_TIME] = 2};

/* A short run's start-up is not examined for amounts that nobody would notice. */
static const double NEGLIGIBLE[SPIN_EVENT_COUNT] = {
    [SPIN_IR] = 4e4, [SPIN_CYCLES] = 2e5, [SPIN_TIME] = 6e4};

enum { FEWEST_TURNS = 16, MANY_SUSPECTS = 16 };

/* The events that spin-waiting is a part of, and their totals. The time is without waits. */
struct measures {
    size_t count; /* a profile may lack the later ones */
    size_t events[SPIN_EVENT_COUNT];
    double totals[SPIN_EVENT_COUNT];
};

static struct measures measures_of(const struct profile *profile, const struct profile_part *part) {
    struct measures measures = {0};
    for (; measures.count < SPIN_EVENT_COUNT; measures.count++) {
        int event = profile_find_event(profile, SPIN_EVENTS[measures.count].whole);
        if (event < 0)
            break;
        measures.events[measures.count] = (size_t)event;
        measures.totals[measures.count] = (double)part->totals[event];
    }
    CHECK(measures.count > SPIN_IR);
    int wait = profile_find_event(profile, "Wait");
    measures.totals[SPIN_TIME] -= wait < 0 ? 0 : (double)part->totals[wait];
    return measures;
}

/* Pausing and yielding take few instructions and much time, so this measure is weighed as well. */
static size_t nearest_to_time(const struct measures *measures) {
    return measures->count - 1;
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
    double time = (double)flows_cost(weighing->flows, values, weighing->time_event);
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

static double least_to_examine(const struct measures *measures, size_t measure) {
    return fmax(measures->totals[measure] * WORTH_EXAMINING, NEGLIGIBLE[measure]);
}

/* The functions that are worth examining, which two threads may take in turn. */
struct suspects {
    ARRAY(uint32_t) functions;
    uint64_t fewest; /* turns of a loop */
    atomic_size_t next;
    atomic_bool has_spun;
    struct flows blank;
};

static void list_suspects(struct suspects *suspects, const struct measures *measures) {
    size_t time = nearest_to_time(measures);
    /* A turn that yields lasts as long as some thousand instructions. */
    suspects->fewest =
        FEWEST_TURNS + (uint64_t)(measures->totals[SPIN_IR] * WORTH_EXAMINING / 1000);
    struct weighing weighing = {&suspects->blank, measures->events[time], .slow = SLOW[time]};
    weigh_functions(&weighing, suspects->fewest);
    double least_instructions = least_to_examine(measures, SPIN_IR);
    double least_time = least_to_examine(measures, time);
    for (uint32_t function = 0; function < suspects->blank.profile->functions.count; function++)
        if (weighing.weights[function].instructions > least_instructions ||
            weighing.weights[function].time > least_time)
            ARRAY_PUSH(&suspects->functions, function);
    free(weighing.weights);
}

static void look_for_any_spin(void *context) {
    struct suspects *suspects = context;
    struct flows flows = suspects->blank;
    for (size_t i; !suspects->has_spun && (i = suspects->next++) < suspects->functions.count;)
        if (loops_find_spins(&flows, suspects->functions.items[i], suspects->fewest))
            suspects->has_spun = true;
    flows_free(&flows);
}

/* Returns whether anything spun. Most profiles have no spins, which two threads find out sooner.
 * The spins themselves must then be marked in one set of graphs. */
static bool examine_functions(struct flows *flows, const struct measures *measures) {
    struct suspects suspects = {.blank = *flows};
    struct helper helper;
    list_suspects(&suspects, measures);
    bool are_many = suspects.functions.count > MANY_SUSPECTS, has_spun = false;
    if (are_many) {
        helper_start(&helper, look_for_any_spin, &suspects);
        look_for_any_spin(&suspects);
        helper_wait(&helper);
    }
    for (size_t i = 0; (!are_many || suspects.has_spun) && i < suspects.functions.count; i++)
        has_spun |= loops_find_spins(flows, suspects.functions.items[i], suspects.fewest);
    ARRAY_FREE(&suspects.functions);
    return has_spun;
}

static bool is_worth_recording(const struct flows *flows, const struct measures *measures,
                               size_t measure) {
    return shares_estimate(flows, measures->events[measure]) >
           measures->totals[measure] * WORTH_RECORDING;
}

void spin_mark(struct profile *profile, struct profile_part *part) {
    struct measures measures = measures_of(profile, part);
    struct flows flows = {profile, part, .instructions_event = measures.events[SPIN_IR],
                          .time_event = profile_find_event(profile, "Time"),
                          .wait_event = profile_find_event(profile, "Wait")};
    if (examine_functions(&flows, &measures) &&
        (is_worth_recording(&flows, &measures, SPIN_IR) ||
         is_worth_recording(&flows, &measures, nearest_to_time(&measures)))) {
        for (size_t i = 0; i < measures.count; i++) {
            int spin = profile_add_event(profile, SPIN_EVENTS[i].name, SPIN_EVENTS[i].meaning);
            CHECK(spin >= 0);
            shares_record(profile, part, &flows, measures.events[i], (size_t)spin);
        }
    }
    flows_free(&flows);
}

void spin_add_notice(struct profile *profile, size_t first_part) {
    static const char *const UNITS[] = {"instructions", "cycles", "processor time"};
    size_t measure = SPIN_IR;
    double spun = 0, whole = 0;
    for (size_t i = first_part; i < profile->parts.count; i++) {
        const struct profile_part *part = profile->parts.items[i];
        struct measures measures = measures_of(profile, part);
        measure = nearest_to_time(&measures);
        int spin = profile_find_event(profile, SPIN_EVENTS[measure].name);
        spun += spin < 0 ? 0 : (double)part->totals[spin];
        whole += measures.totals[measure];
    }
    if (spun <= whole * WORTH_RECORDING)
        return;
    char *text = memory_format(
        "%.1f%% of the %s went to spin-waiting, not work; the event %s shows where. A native run "
        "may spin much more or less%s",
        100 * spun / whole, UNITS[measure], SPIN_EVENTS[measure].name,
        measure == SPIN_TIME ? ", and so differ from the estimated times" : "");
    profile_add_notice(profile, text);
    free(text);
}
