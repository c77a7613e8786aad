/* simprof record: samples events into a perf.data file, with the flags of `perf record`. */
#include "reports/base/output_file.h"
#include "reports/base/text.h"
#include "tools/base/message.h"
#include "tools/base/verb.h"
#include "tools/cli/attachment.h"
#include "tools/cli/record/recording.h"
#include "tools/cpu/cpu_choice.h"
#include "tools/host/monotonic.h"
#include "tools/pmu/pmu.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char HELP[] =
    "usage: simprof record [OPTIONS] [--] COMMAND...\n"
    "       simprof record [OPTIONS] -p PID,... | -t TID,... [[--] COMMAND...]\n"
    "\n"
    "Samples a command and all that it starts, and writes a perf.data for simprof report, simprof\n"
    "script or perf itself. A sample falls on the very instruction that completes its period, and\n"
    "its stack needs no frame pointers. An earlier file is kept as FILE.old. With -p or -t it\n"
    "samples what already runs under simprof, until that ends, Ctrl-C is pressed, or the command,\n"
    "which then runs natively, ends.\n"
    "\n"
    "Options:\n"
    "  -e, --event=EVENTS     what to sample, cycles by default; see simprof list\n"
    "  -c, --count=PERIOD     take a sample every PERIOD events\n"
    "  -F, --freq=HZ          take about HZ samples in a simulated second, 4000 by default;\n"
    "                         mem-loads and mem-stores have a fixed period instead\n"
    "  -g                     record call stacks\n"
    "  --call-graph=METHOD    the same; any of perf's methods gives the true stack\n"
    "  -d, --data             record the addresses, names and sources of data\n"
    "  -W, --weight           record latencies, under --model=detail\n"
    "  --ldlat=CYCLES         have mem-loads count only loads that take at least this long\n"
    "  -o, --output=FILE      the file's name, perf.data by default\n"
    "  -p, --pid=PIDS         sample these processes\n"
    "  -t, --tid=TIDS         sample these threads\n"
    "  --attach               bring them under simprof for that time, which slows them\n"
    "  --duration=SECONDS     stop after this long; a command is sent SIGTERM, then "
    "SIGKILL\n" GUEST_OPTIONS_HELP "\n"
    "Examples:\n"
    "  simprof record -g python3 script.py && perf report\n"
    "  simprof record -e L1-dcache-loads -c 100000 --duration 10 ./server\n"
    "  simprof record -e mem-loads,mem-stores --ldlat 30 ./solver && perf mem report\n"
    "  simprof record -g -p 1234 sleep 5\n";

enum { HIGHEST_FREQUENCY = 100000000 };

struct record_job {
    struct guest_options guest;
    struct event_list events;
    struct recording_options options;
    struct recording recording;
    struct attachment attachment;
    char **command;
    uint64_t duration_ns;

    const char *pattern;
    char *path;
    int fd;
    int stream; /* if not -1, fd is in memory and gets copied here at the end */

    struct collector *collector;
    uint64_t deadline_ns;
    bool cut_short;
};

/* Reading the options. */

static bool sampling_option(struct options *options, struct recording_options *sampling) {
    if (option_value(options, 'c', "count"))
        sampling->period = option_number(options, 1, INT64_MAX);
    else if (option_value(options, 'F', "freq"))
        sampling->frequency =
            strcmp(options->value, "max") ? option_number(options, 1, HIGHEST_FREQUENCY) : 100000;
    else if (option_flag(options, 'g', NULL))
        sampling->stacks = true;
    else if (option_value(options, 0, "call-graph"))
        sampling->stacks = strcmp(options->value, "none") != 0;
    else if (option_flag(options, 'd', "data"))
        sampling->addresses = true;
    else if (option_flag(options, 'W', "weight"))
        sampling->weights = true;
    else if (option_value(options, 0, "ldlat"))
        sampling->least_latency = option_number(options, 0, UINT16_MAX);
    else
        return false;
    return true;
}

static void read_options(struct record_job *job, int argc, char **argv) {
    ARRAY(const char *) event_texts = {0};
    struct options options = options_start("record", argc, argv);
    while (options_next(&options)) {
        if (option_value(&options, 'e', "event"))
            ARRAY_PUSH(&event_texts, options.value);
        else if (option_value(&options, 'o', "output"))
            job->pattern = options.value;
        else if (option_value(&options, 0, "duration"))
            job->duration_ns = attachment_duration(&options);
        else if (!attachment_option(&options, &job->attachment) &&
                 !sampling_option(&options, &job->options) && !guest_option(&options, &job->guest))
            option_unknown(&options);
    }
    job->command = options.rest;
    if (!job->command[0] && !job->attachment.targets.count)
        message_fatal("no command to run and no -p or -t; see simprof record --help");
    attachment_check(&job->attachment, &job->guest);
    if (job->options.period && job->options.frequency)
        message_fatal("-c and -F cannot be combined");

    guest_options_finish(&job->guest);
    ARRAY_EACH (const char *, text, &event_texts)
        event_list_add(&job->events, *text, &job->guest);
    if (!event_texts.count)
        event_list_add(&job->events,
                       job->options.least_latency                 ? "mem-loads"
                       : job->guest.settings.model == MODEL_COUNT ? "instructions"
                                                                  : "cycles",
                       &job->guest);
    ARRAY_FREE(&event_texts);
}

static void check_events(struct record_job *job) {
    bool any_memory = false;
    ARRAY_EACH (struct listed_event, listed, &job->events) {
        if (listed->event->kind == NAMED_REAL)
            message_fatal("%s is a real event, and its samples would show the simulator; "
                          "sample cycles, or use the real perf",
                          listed->label);
        if (!pmu_can_sample(listed->event) || listed->kernel_only)
            message_fatal("%s cannot be sampled", listed->label);
        if (listed->least_latency > UINT16_MAX || listed->frequency > HIGHEST_FREQUENCY)
            message_fatal("a term of %s is too large", listed->label);
        any_memory |= recording_is_memory_event(listed->event);
    }
    if (job->events.count > RECORD_SAMPLERS_PER_THREAD)
        message_fatal("at most %d events can be sampled at once", RECORD_SAMPLERS_PER_THREAD);
    if (job->options.least_latency && !any_memory)
        message_fatal("--ldlat needs -e mem-loads");
    job->options.addresses |= any_memory;
    job->options.weights |= any_memory;
    if (job->attachment.targets.count && !job->attachment.attaches)
        return;
    event_list_choose_model(&job->events,
                            job->options.weights     ? MODEL_DETAIL
                            : job->options.addresses ? MODEL_SIM
                                                     : MODEL_COUNT,
                            &job->guest);
    if (job->options.weights && job->guest.settings.model != MODEL_DETAIL)
        message_fatal("latencies (-W, mem-loads, mem-stores) need --model=detail");
    if (job->options.addresses &&
        (job->guest.settings.model == MODEL_COUNT || job->guest.settings.model == MODEL_FAST))
        message_fatal("-d needs --model=sim or --model=detail");
    job->guest.settings.call_graph = job->options.stacks || job->guest.settings.data;
    if (job->options.addresses)
        guest_options_follow_data(&job->guest);
    job->guest.writes_perf_data = true;
}

/* The output file. */

static void name_output(void *context, pid_t pid) {
    struct record_job *job = context;
    char *problem;
    free(job->path);
    job->path = output_expand(job->pattern, pid, &problem);
    if (!job->path)
        message_fatal("cannot use the name %s: %s", job->pattern, problem);
}

static int open_output(void *context) {
    struct record_job *job = context;
    struct stat status;
    if (job->stream >= 0) {
        job->fd = memfd_create("perf.data", MFD_CLOEXEC);
        return job->fd < 0 ? -errno : job->fd;
    }
    char *target = realpath(job->path, NULL);
    if (target && stat(target, &status) == 0 && status.st_size > 0) {
        char *older = memory_format("%s.old", target);
        rename(target, older);
        free(older);
    }
    free(target);
    job->fd = open(job->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return job->fd < 0 ? -errno : job->fd;
}

static int copy_to_stream(const struct record_job *job, uint64_t size) {
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, job->fd, 0);
    if (bytes == MAP_FAILED)
        return -errno;
    int error = output_write(job->stream, bytes, size);
    munmap(bytes, size);
    return error;
}

static int finish_output(struct record_job *job) {
    struct recording *recording = &job->recording;
    int error = recording_finish(recording);
    uint64_t size = perf_writer_file_size(&recording->writer);
    if (!error && job->stream >= 0)
        error = copy_to_stream(job, size);
    if (recording->is_open && close(job->fd) != 0 && !error)
        error = -errno;
    if (error)
        return message_error("cannot write %s: %s%s", job->path, strerror(-error),
                             recording->writer.data_size && job->stream < 0
                                 ? "; it holds the samples up to that point"
                                 : "");
    if (recording->lost)
        message("%s records were lost: take samples less often", text_count(recording->lost).text);
    if (!job->guest.quiet)
        message("wrote %s samples to %s (%.3f MB); read them with simprof report or perf report",
                text_count(recording->samples).text, job->path, (double)size / (1 << 20));
    return 0;
}

/* Recording a command that simprof starts itself. */

static void check_duration(void *context) {
    struct record_job *job = context;
    if (monotonic_ns() < job->deadline_ns)
        return;
    collector_signal(job->collector, job->cut_short ? SIGKILL : SIGTERM);
    job->cut_short = true;
    job->deadline_ns += 2000 * MILLISECOND;
}

static int record_command(struct record_job *job) {
    job->collector = collector_create(&job->guest, COLLECTOR_SILENT_PARENT);
    int error = recording_observe(&job->recording, pmu_attach(job->collector, &job->guest));
    if (error)
        return message_error("cannot sample these events: %s", strerror(-error));
    job->deadline_ns = monotonic_ns() + job->duration_ns;
    collector_observe(job->collector,
                      &(struct collector_observer){.context = job,
                                                   .started = name_output,
                                                   .tick = check_duration,
                                                   .tick_ms = job->duration_ns ? 10 : 0});
    struct collector_outcome outcome;
    int status = collector_run(job->collector, job->command, &outcome);
    if (status || (status = finish_output(job)))
        return status;
    if (job->cut_short && WIFSIGNALED(outcome.wait_status))
        return 0; /* it ended as asked */
    collector_exit(&outcome);
}

static int record_targets(struct record_job *job) {
    attachment_attach(&job->attachment, &job->guest);
    recording_attach(&job->recording, &job->attachment, job->command, job->duration_ns);
    int status = attachment_finish(&job->attachment);
    return finish_output(job) ? STATUS_FAILED : status;
}

static int record_main(int argc, char **argv) {
    static struct record_job job = {.pattern = "perf.data"};
    guest_options_init(&job.guest);
    read_options(&job, argc, argv);
    check_events(&job);
    bool attaches = job.attachment.targets.count > 0;
    name_output(&job, attaches ? job.attachment.targets.items[0].id : getpid());
    int error = output_check(job.path, &job.stream);
    if (error)
        return message_error("cannot write %s: %s", job.path, strerror(-error));

    static ARRAY(const char *) command_line;
    ARRAY_PUSH(&command_line, "simprof");
    for (int i = 0; i <= argc; i++)
        ARRAY_PUSH(&command_line, argv[i]);
    recording_init(&job.recording, &job.events, &job.options, command_line.items);
    job.recording.cpu = attaches && !job.attachment.attaches ? NULL : cpu_label(&job.guest.cpu);
    job.recording.open = open_output;
    job.recording.context = &job;
    return attaches ? record_targets(&job) : record_command(&job);
}

VERB(record, .summary = "sample events into a perf.data file, as perf record does", .help = HELP,
     .main = record_main);
