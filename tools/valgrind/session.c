/* Files are named OUT[.PART][-THREAD], and the last dump has no part number. They are written in
 * place, because some harnesses hold them open. */
#include "tools/valgrind/session.h"

#include "reports/base/output_file.h"
#include "reports/callgrind/callgrind_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct write_job {
    const struct session *session;
    const struct profile_part *part;
    bool continues;
};

void session_prepare_profile(struct session *session) {
    static const enum event CACHE_EVENTS[2][8] = {{EVENT_DR, EVENT_DW, EVENT_I1MR, EVENT_D1MR,
                                                   EVENT_D1MW, EVENT_ILMR, EVENT_DLMR, EVENT_DLMW},
                                                  {EVENT_I1MR, EVENT_ILMR, EVENT_DR, EVENT_D1MR,
                                                   EVENT_DLMR, EVENT_DW, EVENT_D1MW, EVENT_DLMW}};
    static const char *const CACHE_NOTES[VALGRIND_CACHES] = {"I1 cache", "D1 cache", "LL cache"};
    const struct valgrind_flags *flags = &session->flags;
    struct profile *profile = &session->profile;
    enum event events[PROFILE_EVENT_COUNT] = {EVENT_IR}, *end = events + 1;
    if (flags->simulates_caches)
        end = mempcpy(end, CACHE_EVENTS[flags->is_cachegrind], sizeof *CACHE_EVENTS);
    for (enum event event = EVENT_BC; flags->simulates_branches && event <= EVENT_BIM; event++)
        *end++ = event;
    *end = EVENT_COUNT;
    session->server.builder = builder_create(
        profile, (struct builder_options){.model = flags->guest.settings.model,
                                          .separate_threads = flags->separates_threads,
                                          .events = events});
    profile->creator = profile_string(profile, "simprof " SIMPROF_VERSION);
    profile->has_addresses = flags->dumps_instructions;
    profile->has_lines = flags->dumps_lines || !flags->dumps_instructions;
    for (unsigned level = 0; level < VALGRIND_CACHES; level++) {
        struct valgrind_cache cache = flags->guest.settings.valgrind_caches[level];
        char *shape = memory_format("%u B, %u B, %u-way associative", cache.size, cache.line_size,
                                    cache.ways);
        if (flags->simulates_caches || flags->is_cachegrind)
            profile_set_note(profile, CACHE_NOTES[level], shape);
        free(shape);
    }
}

/* Whether this is the first time that the run asks about the file. */
static bool starts_file(struct session *session, const char *path) {
    ARRAY_EACH (char *, started, &session->started_files) {
        if (!strcmp(*started, path))
            return false;
    }
    ARRAY_PUSH(&session->started_files, memory_copy_string(path));
    return true;
}

char *session_file_name(const char *pattern, pid_t pid) {
    char *problem, *path = output_expand(pattern, pid, &problem);
    if (!path)
        valgrind_refuse("bad file name '%s': %s", pattern, problem);
    return path;
}

struct log session_open_log(struct session *session, pid_t pid) {
    if (session->log)
        return (struct log){session->log, pid};
    char *path = session_file_name(session->flags.log_file, pid);
    if (starts_file(session, path) && truncate(path, 0) != 0)
        errno = 0; /* it is new, or no regular file */
    FILE *out = fopen(path, "ae");
    free(path);
    return (struct log){out ? out : stderr, pid};
}

void session_close_log(const struct session *session, struct log log) {
    if (log.out == session->log || log.out == stderr)
        fflush(log.out);
    else
        fclose(log.out);
}

static bool has_extra(const struct valgrind_flags *flags, enum extra_event extra) {
    if (extra == EXTRA_BUS)
        return flags->collects_bus;
    return flags->call_timing >= (extra == EXTRA_CALL_CPU_TIME ? CALLS_IN_NS : CALLS_IN_MS);
}

/* Adds the extra events to the profile. The builder knows nothing of them, so the caller removes
 * them again. */
static void add_extra_events(struct session *session) {
    static const char *const NAMES[EXTRA_COUNT] = {"Ge", "sysCount", "sysTime", "sysCpuTime"};
    for (enum extra_event extra = 0; extra < EXTRA_COUNT; extra++)
        if (has_extra(&session->flags, extra))
            profile_add_event(&session->profile, NAMES[extra], "");
}

/* Gives those that are wanted, one after another. */
static void take_extras(const struct session *session, struct process *process,
                        const struct record_file *file, uint64_t *changes) {
    static const uint64_t NS_PER_UNIT[] = {1, 1000000, 1000, 1};
    const struct valgrind_flags *flags = &session->flags;
    uint64_t totals[EVENT_COUNT] = {0};
    if (flags->collects_bus || flags->call_timing != CALLS_UNTIMED)
        tally_totals(file, TALLY_ALL_BANKS, totals);
    uint64_t now[EXTRA_COUNT] = {totals[EVENT_ATOMICS], totals[EVENT_SYSCALLS],
                                 (totals[EVENT_KERNEL] + totals[EVENT_WAIT]) /
                                     NS_PER_UNIT[flags->call_timing],
                                 totals[EVENT_KERNEL]};
    for (enum extra_event extra = 0; extra < EXTRA_COUNT; extra++) {
        if (has_extra(flags, extra))
            *changes++ = now[extra] - process->extras_so_far[extra];
        process->extras_so_far[extra] = now[extra];
    }
}

void session_zero(const struct session *session, struct process *process,
                  const struct record_file *file) {
    uint64_t discarded[EXTRA_COUNT];
    take_extras(session, process, file, discarded);
}

static void charge_extras(struct session *session, struct process *process,
                          const struct record_file *file, struct profile_part *part) {
    struct profile *profile = &session->profile;
    uint64_t values[PROFILE_MAX_EVENTS] = {0};
    size_t usual_count = profile->event_count;
    add_extra_events(session);
    if (profile->event_count == usual_count)
        return;
    take_extras(session, process, file, values + usual_count);
    uint32_t function = profile_add_function(
        profile, (struct profile_function){.name = profile_string(profile, "(whole process)")});
    profile_add_cost(profile, part, function, (struct profile_position){0}, values);
}

static void merge_addresses(struct profile *profile, struct profile_part *part) {
    ARRAY_EACH (struct profile_cost, cost, &part->costs) {
        cost->position.address = 0;
    }
    ARRAY_EACH (struct profile_call, call, &part->calls) {
        call->site.address = call->target.address = 0;
    }
    profile_normalize(profile, part);
}

static int write_part(void *context, int fd) {
    const struct write_job *job = context;
    const struct valgrind_flags *flags = &job->session->flags;
    if (flags->is_cachegrind)
        return cachegrind_write(&job->session->profile, job->part, fd);
    struct callgrind_style style = {.full_names = !flags->compresses_names,
                                    .absolute_positions = !flags->compresses_positions,
                                    .continues = job->continues};
    return callgrind_write_styled(&job->session->profile, job->part, style, fd);
}

static int append(const char *path, struct write_job *job) {
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int error = write_part(job, fd);
    return close(fd) != 0 && !error ? -errno : error;
}

static int write_nothing(void *context, int fd) {
    (void)context, (void)fd;
    return 0;
}

static char *part_path(const struct session *session, const struct profile_part *part,
                       bool is_last) {
    char *base = session_file_name(session->flags.out_file, part->pid), number[16] = "",
         thread[16] = "";
    if (session->flags.combines_dumps || session->stream >= 0)
        return base;
    if (!is_last)
        snprintf(number, sizeof number, ".%u", part->number);
    if (part->tid)
        snprintf(thread, sizeof thread, "-%02d", part->tid);
    if (part->tid == 1 && is_last) /* callgrind leaves an empty one */
        output_save_in_place(base, write_nothing, NULL);
    char *path = memory_format("%s%s%s", base, number, thread);
    free(base);
    return path;
}

static char *save_part(struct session *session, const struct profile_part *part, bool is_last) {
    char *path = part_path(session, part, is_last);
    struct write_job job = {session, part, false};
    job.continues = session->flags.combines_dumps && !starts_file(session, path);
    int error = session->stream >= 0 ? write_part(&job, session->stream)
                : job.continues      ? append(path, &job)
                                     : output_save_in_place(path, write_part, &job);
    if (!error)
        return path;
    job.continues = false;
    char *kept = output_rescue(path, write_part, &job);
    struct log log = session_open_log(session, part->pid);
    log_line(log, "Error: cannot write %s: %s%s%s", path, strerror(-error),
             kept ? "; the profile was kept in " : "", kept ? kept : "");
    session_close_log(session, log);
    free(path);
    return kept;
}

char *session_dump(struct session *session, struct process *process, const struct record_file *file,
                   const char *trigger) {
    struct profile *profile = &session->profile;
    size_t usual_count = profile->event_count;
    int error = builder_dump(session->server.builder, file);
    if (error) {
        struct log log = session_open_log(session, file->record->header.pid);
        log_line(log, "Error: the counters are damaged: %s", strerror(-error));
        session_close_log(session, log);
    }
    process->dump_count++;
    char *first_path = NULL;
    for (size_t i = 0; i < profile->parts.count; i++) {
        struct profile_part *part = profile->parts.items[i];
        if (i == 0)
            charge_extras(session, process, file, part);
        part->tid = session->flags.separates_threads ? (int32_t)i + 1 : 0;
        part->number = process->dump_count;
        part->trigger = profile_string(profile, trigger ? trigger : "Program termination");
        if (!profile->has_addresses)
            merge_addresses(profile, part);
        for (size_t event = 0; event < profile->event_count; event++)
            process->totals[event] += part->totals[event];
        char *path = save_part(session, part, !trigger);
        if (first_path)
            free(path);
        else
            first_path = path;
    }
    profile_drop_parts(profile, 0);
    profile->event_count = usual_count;
    return first_path;
}

void session_log_totals(struct session *session, const struct process *process, struct log log) {
    size_t usual_count = session->profile.event_count;
    add_extra_events(session);
    log_totals(log, &session->flags, &session->profile, process->totals);
    session->profile.event_count = usual_count;
}
