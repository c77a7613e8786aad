/* One command's validation: its simulated run, and the checks that compare that with native
 * runs. */
#pragma once

#include "tools/host/diagnosis.h"
#include "tools/host/real_event.h"
#include "tools/validate/findings.h"
#include "tools/validate/functions.h"
#include "tools/validate/simulation.h"

struct validation_options {
    struct guest_options guest;
    size_t runs;
    uint64_t step_limit, call_limit;
};

struct validation {
    const struct validation_options *options;
    struct findings *table;
    struct host_facts facts;
    struct streams streams;
    struct native_command command;
    struct string_pool files;
    struct functions functions;
    struct simulation simulation;
    struct simulation second; /* see validation_second_simulation */
    struct observations seen;
    struct timing timing; /* see validation_timing */
    int native_status;
};

/* The events that are checked against a PMU, with their default tolerances. The last has no name.
 */
extern const struct tolerance PMU_EVENTS[];

/* Runs the command natively, with its output shown, and then simulated. */
void validation_start(struct validation *validation, const struct validation_options *options,
                      struct findings *table, char *const *command);
void validation_end(struct validation *validation);

/* Each adds rows to the table. check_steps returns NULL, or why it added none. */
const char *check_steps(struct validation *validation);
void check_counters(struct validation *validation, const char *why_not_stepped);
void check_kernel(struct validation *validation);
/* Call check_shares before check_calls, which needs the mappings that it has seen. */
void check_shares(struct validation *validation);
void check_time_shares(struct validation *validation);
void check_calls(struct validation *validation);

/* `simprof validate` without a command. The inventory goes to stdout, in JSON as one member. */
void inventory_print(void);
void inventory_print_json(struct json *json);
void check_host(const struct validation_options *options, struct findings *table);

/* The rest are for the checks. */

/* Shows what is going on, if stderr is a terminal; NULL clears the line. */
void validation_progress(const struct validation *validation, const char *text);
/* Ends simprof unless `error` is 0. */
void validation_expect_run(const struct validation *validation, int error);
/* Returns a second simulated run, made on first use, which shows whether the program repeats
 * itself. */
const struct simulation *validation_second_simulation(struct validation *validation);
/* Returns the times of plain native runs, which are made on first use. */
const struct timing *validation_timing(struct validation *validation);
bool validation_estimates_time(const struct validation *validation);
/* Returns a note that says why ptrace failed. */
const char *validation_explain_ptrace(struct validation *validation, int error);
/* Returns why a traced run with this error and status is no reference, or NULL if it is one. */
const char *validation_tracing_problem(struct validation *validation, int error, int status);
bool validation_simulates(const struct validation *validation, const struct named_event *named);
const char *validation_function_name(struct validation *validation, struct place place);
/* Returns a note that says why a counter has no readings. */
const char *validation_explain(struct validation *validation, int error);
/* Gives a row its reference in cycles, from user time and the clock. */
void validation_time_cycles(struct validation *validation, struct row *row);
