/* simprof run: profiles a command, writes the callgrind file and prints a summary. */
#include "reports/analysis/circumstances.h"
#include "reports/analysis/unnamed_code.h"
#include "reports/base/check.h"
#include "reports/base/helper.h"
#include "reports/builder/builder.h"
#include "reports/data/data_builder.h"
#include "reports/views/summary.h"
#include "tools/attach/attach.h"
#include "tools/base/message.h"
#include "tools/base/verb.h"
#include "tools/cli/attachment.h"
#include "tools/cli/profile_output.h"
#include "tools/cli/run/run_environment.h"
#include "tools/cli/run/run_pictures.h"
#include "tools/cli/run/run_regions.h"
#include "tools/cli/spin/spin.h"
#include "tools/collector/collector.h"
#include "tools/collector/progress.h"
#include "tools/host/usage.h"
#include "tools/pmu/pmu.h"

#include <string.h>

static const char HELP[] =
    "usage: simprof [run] [OPTIONS] [--] COMMAND...\n"
    "       simprof [run] [OPTIONS] -p PID [--duration=SECONDS]\n"
    "\n"
    "Runs the command and every process that it starts, writes one profile in the callgrind\n"
    "format, and prints a summary on stderr. The command keeps stdin and stdout, and its exit\n"
    "status or fatal signal becomes simprof's. Status 125 means that simprof failed, 126 that\n"
    "the command cannot be run, and 127 that it was not found.\n"
    "\n"
    "With -p it attaches to a running process instead, until the time is up, Ctrl-C is pressed or\n"
    "the process ends. The process is slowed meanwhile, and then goes on as it was.\n"
    "\n"
    "Options:\n"
    "  -o, --output=FILE      the profile's name, callgrind.out.%p by default; %p stands for\n"
    "                         the process ID and %q{VAR} for an environment variable\n"
    "  -p, --pid=PID          attach to this process\n"
    "  --duration=SECONDS     with -p, leave it after this long\n"
    "  --separate=processes,threads\n"
    "                         write a file for each process, each thread, or "
    "both\n"
    "  --data                 charge accesses and misses to data too, and find the lines that\n"
    "                         threads contend for; see report --sort=data and --sort=sharing\n"
    "  --inline=yes|no|all    show inlined functions as functions. With yes, the default, a short\n"
    "                         run leaves out those of the system's libraries, to save "
    "time\n" RUN_PICTURE_OPTIONS_HELP RUN_REGION_OPTIONS_HELP GUEST_OPTIONS_HELP "\n"
    "Examples:\n"
    "  simprof python3 script.py\n"
    "  simprof --model=count -o 'build.%q{USER}.out' make -j2\n"
    "  simprof --data ./solver && simprof report --sort=data\n"
    "  simprof --separate=threads ./server --port 8080\n"
    "  simprof -p 1234 --duration 10\n"
    "  simprof run diff old.txt new.txt\n";

struct run {
    struct guest_options guest;
    struct attach_options attach; /* its pid is 0 without -p */
    struct profile_output output;
    struct run_pictures pictures;
    struct run_regions regions;
    struct profile profile;
    struct builder *builder;
    struct run_totals totals;
    bool is_built;
    enum inline_choice inlined;
    struct progress progress;
    struct collector *collector;
    pid_t pid;  /* of the first process */
    int status; /* not 0 once a part of the profile is lost */
};

/* Returns the command. */
static char **read_options(struct run *run, int argc, char **argv) {
    enum { PROCESSES, THREADS };
    static const char *const UNITS[] = {[PROCESSES] = "processes", [THREADS] = "threads", NULL};
    static const char *const INLINE_NAMES[] = {
        [INLINE_NO] = "no", [INLINE_YES] = "yes", [INLINE_ALL] = "all", NULL};
    bool follows_data = false;
    run->inlined = INLINE_YES;
    guest_options_init(&run->guest);
    run->output.pattern = "callgrind.out.%p";

    struct options options = options_start("run", argc, argv);
    while (options_next(&options)) {
        if (option_value(&options, 'o', "output")) {
            run->output.pattern = options.value;
        } else if (option_value(&options, 'p', "pid")) {
            run->attach.pid = (pid_t)option_number(&options, 1, INT32_MAX);
        } else if (option_value(&options, 0, "duration")) {
            run->attach.duration_ns = attachment_duration(&options);
        } else if (option_value(&options, 0, "separate")) {
            unsigned units = option_choices(&options, UNITS);
            run->output.by_process |= units >> PROCESSES & 1;
            run->output.by_thread |= units >> THREADS & 1;
        } else if (option_flag(&options, 0, "data")) {
            follows_data = true;
        } else if (option_value(&options, 0, "inline")) {
            run->inlined = option_choice(&options, INLINE_NAMES);
        } else if (!run_picture_option(&options, &run->pictures) &&
                   !run_region_option(&options, &run->regions, &run->guest.settings) &&
                   !guest_option(&options, &run->guest)) {
            option_unknown(&options);
        }
    }
    if (!options.rest[0] && !run->attach.pid)
        message_fatal("no command to run; see simprof --help");
    if (options.rest[0] && (run->attach.pid || run->attach.duration_ns))
        message_fatal("-p and --duration are for a running process, and take no command");
    if (run->attach.pid) {
        long process = usage_status(run->attach.pid, "Tgid"); /* it may be a thread's ID */
        run->attach.pid = process > 0 ? (pid_t)process : run->attach.pid;
        attach_adjust_options(&run->guest);
    }
    run->pictures.needs_thread_parts = run->pictures.pictures.html.path && !run->output.by_thread;
    run->guest.settings.separate_threads = run->output.by_thread;
    run->guest.settings.unshared_banks = run->pictures.needs_thread_parts ? MOST_THREAD_PARTS : 0;
    run->guest.settings.regions.are_served = true;
    guest_options_finish(&run->guest);
    if (follows_data && !guest_options_follow_data(&run->guest))
        message_fatal("--data must see every miss, so it needs --model=sim or --model=detail, and "
                      "a CPU other than valgrind");
    guest_options_time_kernel(&run->guest, KERNEL_ESTIMATED);
    return options.rest;
}

static void describe_run(struct profile *profile, char *const *command, pid_t attached) {
    char *line = attached ? attach_command_line(attached) : memory_join(command);
    profile->command = profile_string(profile, line);
    profile->creator = profile_string(profile, "simprof " SIMPROF_VERSION);
    free(line);
}

static void record_added(void *context, const struct record_file *file) {
    struct run *run = context;
    if (!run->is_built)
        builder_watch(run->builder, file);
}

static void record_ended(void *context, const struct record_file *file, bool ran) {
    struct run *run = context;
    if (!ran || run->is_built) {
        builder_forget(run->builder, file);
        return;
    }
    int error = builder_add(run->builder, file);
    if (error)
        run->status = message_error("the profile lacks process %d, whose counters are damaged: %s",
                                    file->record->header.pid, strerror(-error));
}

static void build_profile(void *context) {
    struct run *run = context;
    if (run->is_built)
        return;
    run->is_built = true;
    builder_finish(run->builder, &run->totals);
}

static void note_pid(void *context, pid_t guest) {
    struct run *run = context;
    run->pid = guest;
}

static void keep_notice(void *context, const char *text) {
    struct run *run = context;
    profile_add_notice(&run->profile, text);
}

/* After an internal failure, writes what the processes have counted so far. They go on unrecorded.
 */
static void save_profile(void *context) {
    struct run *run = context;
    if (!run->pid)
        return;
    const struct record_file *file;
    for (size_t i = 0; (file = collector_record(run->collector, i)); i++)
        record_ended(run, file, file->record->header.state != RECORD_UNUSED);
    build_profile(run);
    profile_set_note(&run->profile, PROFILE_NOTE_DAMAGED,
                     "simprof failed during the run, so counts may be missing or wrong");
    profile_output_write(&run->output, &run->profile, run->pid);
}

static void rank_functions(void *summary) {
    summary_rank(summary);
}

static void save_names(void *builder) {
    builder_save_names(builder);
}

static void write_results(struct run *run, const struct collector_outcome *outcome) {
    build_profile(run);
    run_regions_note(&run->regions);
    if (run->attach.pid)
        profile_set_note(&run->profile, PROFILE_NOTE_ENDED, "attached for a part of its run");
    else
        circumstances_note_ending(&run->profile, outcome->wait_status, outcome->interrupted);
    spin_add_notice(&run->profile, 0);
    unnamed_code_add_notice(&run->profile);
    if (run->guest.settings.hides_faults)
        collector_notice(
            run->collector,
            "this kernel does not count page faults, so Faults is 0 and Time leaves them out");
    /* Prints those that were added while the profile was built. */
    for (size_t i = 0, count = run->profile.notices.count; i < count; i++)
        collector_notice(run->collector, "%s",
                         profile_text(&run->profile, run->profile.notices.items[i]));
    static struct summary summary;
    summary = (struct summary){.profile = &run->profile,
                               .totals = &run->totals,
                               .model = run->guest.settings.model,
                               .could_be_faster = run->guest.settings.model == MODEL_SIM &&
                                                  !run->guest.settings.is_valgrind,
                               .shares_l3 = run->guest.cpu.model.l3_lifetime != 0,
                               .page_faults = outcome->usage.ru_minflt + outcome->usage.ru_majflt};
    struct helper ranker = {0}, saver;
    helper_start(&saver, save_names, run->builder);
    if (!run->guest.quiet)
        helper_start(&ranker, rank_functions, &summary);
    if (profile_output_write(&run->output, &run->profile, outcome->pid) != 0 ||
        run->regions.has_failed)
        run->status = STATUS_FAILED;
    helper_wait(&ranker);
    helper_wait(&saver);
    if (run_pictures_write(&run->pictures, &run->profile, run->builder) != 0)
        run->status = STATUS_FAILED;
    if (run->guest.quiet || !run->output.first_path)
        return;
    /* The guest has ended, so the summary may go out in one piece. */
    static char buffer[BUFSIZ];
    setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
    summary.path = run->output.first_path;
    summary.file_count = run->output.file_count;
    summary_print(stderr, &summary);
    run_regions_print(&run->regions, stderr);
}

static int run_main(int argc, char **argv) {
    static struct run run;
    char **command = read_options(&run, argc, argv);
    if (profile_output_check(&run.output) != 0)
        return STATUS_FAILED;

    describe_run(&run.profile, command, run.attach.pid);
    guest_options_note(&run.guest, &run.profile);
    if (!run.attach.pid)
        run_environment_note(&run.profile);
    if (run.attach.pid && run.guest.settings.data)
        profile_add_notice(&run.profile, "heap blocks and mappings from before the attach have no "
                                         "names; their costs are those of (other memory)");
    struct builder_data data =
        run.guest.settings.data ? data_builder_create(&run.profile) : (struct builder_data){0};
    run.builder =
        builder_create(&run.profile, (struct builder_options){
                                         .model = run.guest.settings.model,
                                         .separate_processes = run.output.by_process,
                                         .separate_threads = run.output.by_thread,
                                         .keeps_thread_parts = run.pictures.needs_thread_parts,
                                         .inlined = run.inlined,
                                         .data = data,
                                         .core_count = run.guest.settings.clock.core_count,
                                         .subtotals = true,
                                         .examine = spin_mark,
                                     });
    struct collector *collector =
        collector_create(&run.guest, run.attach.pid ? COLLECTOR_ATTACHED : COLLECTOR_SILENT_PARENT);
    struct pmu *pmu = pmu_attach(collector, &run.guest);
    collector_observe(collector, &(struct collector_observer){.context = &run,
                                                              .started = note_pid,
                                                              .notice = keep_notice,
                                                              .record_added = record_added,
                                                              .record_ended = record_ended,
                                                              .counting_ended = build_profile});
    run_regions_start(&run.regions, collector, run.builder, &run.profile, &run.output);
    if (run_pictures_start(&run.pictures, &run.guest, &run.profile, pmu) != 0)
        return STATUS_FAILED;
    if (!run.guest.quiet)
        progress_attach(&run.progress, collector);

    struct collector_outcome outcome;
    run.collector = collector;
    check_on_failure(save_profile, &run);
    int status = run.attach.pid ? attach_run(collector, &run.attach, &outcome)
                                : collector_run(collector, command, &outcome);
    check_on_failure(NULL, NULL);
    if (status != 0)
        return status;
    write_results(&run, &outcome);
    if (run.status != 0)
        return run.status;
    collector_exit(&outcome);
}

VERB(run, .summary = "profile a command (the default verb)", .help = HELP, .main = run_main);
