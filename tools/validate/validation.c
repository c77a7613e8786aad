/* Sets a validation up, and holds what its checks share; see validation.h. */
#include "tools/validate/validation.h"

#include "reports/base/text.h"
#include "reports/base/text_terminal.h"
#include "tools/base/message.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void validation_progress(const struct validation *validation, const char *text) {
    if (validation->options->guest.quiet || !isatty(STDERR_FILENO))
        return;
    char *line = text_fit(text ? text : "", terminal_width(stderr) - 1);
    fprintf(stderr, "\r%s\033[K", line);
    free(line);
}

void validation_expect_run(const struct validation *validation, int error) {
    if (!error)
        return;
    validation_progress(validation, NULL);
    message_fatal("cannot run %s again: %s", validation->command.path, strerror(-error));
}

const struct simulation *validation_second_simulation(struct validation *validation) {
    validation_progress(validation, NULL);
    if (!validation->second.executions.total)
        simulation_run(&validation->second, &validation->options->guest, &validation->command,
                       &validation->files);
    return &validation->second;
}

const struct timing *validation_timing(struct validation *validation) {
    validation_progress(validation, "timing native runs");
    if (!validation->timing.cpu_seconds.count)
        validation_expect_run(
            validation,
            measure_time(&validation->command, validation->options->runs, &validation->timing));
    return &validation->timing;
}

bool validation_estimates_time(const struct validation *validation) {
    return validation->options->guest.settings.kernel_timing == KERNEL_ESTIMATED;
}

bool validation_simulates(const struct validation *validation, const struct named_event *named) {
    return quantities_model(named_event_needs(named)) <= validation->options->guest.settings.model;
}

const char *validation_function_name(struct validation *validation, struct place place) {
    char *name = functions_name(&validation->functions, place);
    ARRAY_PUSH(&validation->table->texts, name);
    return name;
}

const char *validation_explain(struct validation *validation, int error) {
    if (!error)
        return "the counter opened, but other users of the PMU left it no room";
    return findings_text(validation->table,
                         "no real counter: %s (`simprof validate` alone says more)",
                         diagnose_counter(&validation->facts, error).cause);
}

static const char *describe_end(struct findings *table, int status) {
    if (WIFSIGNALED(status))
        return findings_text(table, "died of a signal (%s)", strsignal(WTERMSIG(status)));
    return findings_text(table, "exited with status %d", WEXITSTATUS(status));
}

static double shell_status(int status) {
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

const char *validation_explain_ptrace(struct validation *validation, int error) {
    return findings_text(validation->table, "cannot trace the command: ptrace: %s%s",
                         strerror(-error),
                         validation->facts.under_seccomp ? ", probably by a seccomp profile"
                                                         : " (see kernel.yama.ptrace_scope)");
}

const char *validation_tracing_problem(struct validation *validation, int error, int status) {
    if (error)
        return validation_explain_ptrace(validation, error);
    if (shell_status(status) == shell_status(validation->native_status))
        return NULL;
    return findings_text(validation->table, "under ptrace the command %s, unlike its first run",
                         describe_end(validation->table, status));
}

/* Equal exit statuses get no row, since that would count as an agreement and could make an empty
 * validation pass. */
static void compare_ends(struct validation *validation, int first_status) {
    struct findings *table = validation->table;
    struct native_run run = {.status = first_status};
    int simulated = validation->simulation.status;
    if (shell_status(simulated) != shell_status(first_status))
        validation_expect_run(validation, native_run_plainly(&run, &validation->command));
    if (shell_status(run.status) != shell_status(first_status))
        ARRAY_PUSH(&table->remarks,
                   findings_text(table, "The command is not repeatable: it first %s, and later %s.",
                                 describe_end(table, first_status),
                                 describe_end(table, run.status)));
    else if (shell_status(simulated) != shell_status(first_status))
        findings_add(table, (struct row){.event = "exit-status",
                                         .value = shell_status(simulated),
                                         .source = "native-run",
                                         .reference = {shell_status(first_status), 0},
                                         .runs = 2});
    else if (first_status != 0)
        ARRAY_PUSH(&table->remarks, findings_text(table, "The command %s, natively and simulated.",
                                                  describe_end(table, first_status)));
}

void validation_start(struct validation *validation, const struct validation_options *options,
                      struct findings *table, char *const *command) {
    *validation = (struct validation){
        .options = options,
        .table = table,
        .facts = host_facts_gather(),
        .command = {command[0], command, &validation->streams},
        .functions = {.files = &validation->files},
        .seen = {.files = &validation->files},
    };
    int error = streams_open(&validation->streams);
    if (error)
        message_fatal("cannot keep standard input for later runs: %s", strerror(-error));
    struct native_run first;
    error = native_run_plainly(&first, &validation->command);
    /* Simulate even if the native run failed, since the simulator explains better why a command
     * cannot be run. */
    simulation_run(&validation->simulation, &options->guest, &validation->command,
                   &validation->files);
    if (error)
        message_fatal("cannot run %s natively: %s", command[0], strerror(-error));
    validation->native_status = first.status;
    compare_ends(validation, first.status);
}

void validation_end(struct validation *validation) {
    validation_progress(validation, NULL);
    observations_free(&validation->seen);
    simulation_free(&validation->simulation);
    simulation_free(&validation->second);
    functions_free(&validation->functions);
    string_pool_free(&validation->files);
    streams_close(&validation->streams);
}
