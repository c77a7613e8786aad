/* Compares instructions and branches with single-stepping, exactly.
 *
 * One stepped run that matches settles it. After a mismatch, both sides are run again, to tell a
 * wrong count from a program that does not repeat itself. */
#include "tools/validate/validation.h"

#include "reports/base/text.h"
#include "reports/symbols/symbols.h"
#include "tools/base/message.h"

#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { STEPPED_EVENTS = 4, MOST_STEPPED_RUNS = 3, SECONDS_BETWEEN_LINES = 10, MOST_CULPRITS = 3 };

/* Stepping changes how threads interleave, and with that how often they wait for each other. */
static const double SCHEDULING_NOISE = 0.01;

static const char *const EVENTS[STEPPED_EVENTS] = {"instructions", "branches",
                                                   "conditional-branches", "indirect-branches"};

static double count_of(struct step_counts counts, size_t event) {
    const uint64_t in_order[STEPPED_EVENTS] = {counts.instructions, counts.branches,
                                               counts.conditional_branches,
                                               counts.indirect_branches};
    return (double)in_order[event];
}

struct stepping {
    struct validation *validation;
    struct step_counts expected;
    time_t last_line;
    struct step_result last;
    struct readings readings[STEPPED_EVENTS];
};

static void show_progress(void *context, uint64_t instructions) {
    struct stepping *stepping = context;
    char text[128];
    snprintf(text, sizeof text, "single-stepping: %s of %s instructions",
             text_count(instructions).text, text_count(stepping->expected.instructions).text);
    validation_progress(stepping->validation, text);
    if (isatty(STDERR_FILENO) || stepping->validation->options->guest.quiet ||
        time(NULL) < stepping->last_line + SECONDS_BETWEEN_LINES)
        return;
    stepping->last_line = time(NULL);
    message("%s", text);
}

static int step_once(struct stepping *stepping) {
    struct validation *validation = stepping->validation;
    struct step_options options = {validation->options->step_limit, &validation->files,
                                   &validation->options->guest.settings, show_progress, stepping};
    place_counts_free(&stepping->last.executions);
    int error = stepper_run(&validation->command, &options, &stepping->last);
    for (size_t event = 0; event < STEPPED_EVENTS; event++)
        readings_add(&stepping->readings[event], count_of(stepping->last.counts, event));
    return error;
}

static void add_difference(const struct stepping *stepping, struct place place,
                           struct place_counts *differences) {
    const struct validation *validation = stepping->validation;
    uint64_t simulated = place_counts_get(&validation->simulation.executions, place);
    uint64_t stepped = place_counts_get(&stepping->last.executions, place);
    if (simulated != stepped && !place_counts_get(&validation->simulation.uncertain, place) &&
        !place_counts_get(differences, place) &&
        strcmp(string_pool_text(&validation->files, place.file), PLACE_VDSO) != 0)
        place_counts_add(differences, place,
                         simulated > stepped ? simulated - stepped : stepped - simulated);
}

static const char *name_culprits(const struct stepping *stepping) {
    struct validation *validation = stepping->validation;
    struct place_counts differences = {0};
    struct place_counts by_function = {0};
    ARRAY_EACH (struct place_count, counted, &validation->simulation.executions.all) {
        add_difference(stepping, counted->place, &differences);
    }
    ARRAY_EACH (struct place_count, counted, &stepping->last.executions.all) {
        add_difference(stepping, counted->place, &differences);
    }
    functions_group(&validation->functions, &differences, &by_function);
    const char *text = NULL;
    for (size_t i = 0, named = 0; i < by_function.all.count && named < MOST_CULPRITS; i++) {
        const char *name = validation_function_name(validation, by_function.all.items[i].place);
        if (symbols_name_is_stub(name)) /* the simulator charges these to their callers */
            continue;
        text = findings_text(
            validation->table, "%s%s %s (%s)", text ? text : "the instructions run differ most in",
            named++ ? "," : "", name, text_count(by_function.all.items[i].count).text);
    }
    place_counts_free(&differences);
    place_counts_free(&by_function);
    return text;
}

static const char *note_for(const struct stepping *stepping, bool matches) {
    struct validation *validation = stepping->validation;
    uint64_t in_vdso = validation->simulation.in_vdso.instructions;
    if (!matches && stepping->last.thread_count > 1)
        return findings_text(
            validation->table, "%u threads ran, and stepping changes how they meet; %s",
            stepping->last.thread_count, name_culprits(stepping) ?: "no place stands out");
    if (!matches)
        return name_culprits(stepping);
    if (!in_vdso)
        return NULL;
    return findings_text(
        validation->table,
        "without %s instructions in the vDSO, whose path depends on the speed of the run",
        text_count(in_vdso).text);
}

static void add_rows(struct stepping *stepping, bool matches) {
    struct validation *validation = stepping->validation;
    struct step_counts again =
        matches ? stepping->expected : simulation_steps(validation_second_simulation(validation));
    const char *note = note_for(stepping, matches);
    for (size_t event = 0; event < STEPPED_EVENTS; event++) {
        struct row row = {.event = EVENTS[event],
                          .value = count_of(stepping->expected, event),
                          .source = "single-step",
                          .reference = estimate_count(&stepping->readings[event]),
                          .runs = stepping->readings[event].count,
                          .note = note};
        row.reference.noise = fmax(row.reference.noise, fabs(count_of(again, event) - row.value));
        if (!matches && stepping->last.thread_count > 1)
            row.reference.noise = fmax(row.reference.noise, SCHEDULING_NOISE * row.reference.value);
        findings_add(validation->table, row);
    }
}

const char *check_steps(struct validation *validation) {
    const struct validation_options *options = validation->options;
    struct stepping stepping = {validation, simulation_steps(&validation->simulation),
                                .last_line = time(NULL)};
    if (stepping.expected.instructions > options->step_limit)
        return findings_text(validation->table, "too long to single-step: --step-limit is %s",
                             text_count(options->step_limit).text);
    int error = step_once(&stepping);
    bool matches = memcmp(&stepping.last.counts, &stepping.expected, sizeof stepping.expected) == 0;
    for (size_t run = 1; run < MOST_STEPPED_RUNS && run < options->runs; run++)
        if (!matches && !error && !stepping.last.reached_limit)
            error = step_once(&stepping);

    const char *why_not = NULL;
    if (error)
        why_not = validation_explain_ptrace(validation, error);
    else if (stepping.last.reached_limit)
        why_not = findings_text(
            validation->table,
            "the native run went past --step-limit=%s, though the simulated one did not",
            text_count(options->step_limit).text);
    else
        add_rows(&stepping, matches);
    place_counts_free(&stepping.last.executions);
    return why_not;
}
