/* Names the files of a profile: NAME for a whole run, NAME.PID for a process (unless NAME has %p),
 * then .2 for the program that the same process went on to exec, and -01 for a thread. A dump is
 * NAME.1, or NAME.PID.dump1 where processes are kept apart. */
#include "tools/cli/profile_output.h"

#include "reports/base/output_file.h"
#include "reports/callgrind/callgrind_writer.h"
#include "tools/base/message.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct part_job {
    const struct profile *profile;
    const struct profile_part *part; /* NULL for all */
    struct viewer_graph *graph;
};

static int write_part(void *context, int fd) {
    const struct part_job *job = context;
    return callgrind_write_styled(job->profile, job->part,
                                  (struct callgrind_style){.graph = job->graph}, fd);
}

static char *expand(const char *pattern, pid_t pid) {
    char *problem;
    char *path = output_expand(pattern, pid, &problem);
    if (!path)
        message_fatal("bad output name '%s': %s", pattern, problem);
    return path;
}

int profile_output_check(struct profile_output *output) {
    char *path = expand(output->pattern, getpid());
    int error = output_check(path, &output->stream);
    free(path);
    return error ? message_error("cannot write %s: %s", output->pattern, strerror(-error)) : 0;
}

static bool names_the_pid(const char *pattern) {
    char *first = expand(pattern, 1), *second = expand(pattern, 2);
    bool differs = strcmp(first, second) != 0;
    free(first);
    free(second);
    return differs;
}

/* The ordinal counts the parts that share the pid's name, from 1. */
static char *part_path(const struct profile_output *output, pid_t pid, uint32_t ordinal) {
    char *base = expand(output->pattern, pid), process[16] = "", suffix[16] = "";
    if (output->by_process && !names_the_pid(output->pattern))
        snprintf(process, sizeof process, ".%d", (int)pid);
    if (output->by_thread)
        snprintf(suffix, sizeof suffix, "-%02u", ordinal);
    else if (ordinal > 1)
        snprintf(suffix, sizeof suffix, ".%u", ordinal);
    char *path = memory_format("%s%s%s", base, process, suffix);
    free(base);
    return path;
}

/* Takes ownership of the path. */
static int conclude(struct profile_output *output, char *path, int error, struct part_job *job) {
    if (error) {
        char *kept = output_rescue(path, write_part, job);
        if (kept)
            message("cannot write %s: %s; the profile was kept in %s", path, strerror(-error),
                    kept);
        else
            message("cannot write %s: %s; no other folder has room for it", path, strerror(-error));
        free(path);
        path = kept;
    }
    output->file_count += path != NULL;
    if (output->first_path)
        free(path);
    else
        output->first_path = path;
    return error ? STATUS_FAILED : 0;
}

static int write_parts(struct profile_output *output, struct part_job job, pid_t pid) {
    const struct profile *profile = job.profile;
    if (output->stream >= 0) {
        int error = write_part(&job, output->stream);
        close(output->stream);
        return conclude(output, expand(output->pattern, pid), error, &job);
    }
    int status = 0;
    struct map ordinals = {0};
    for (size_t i = 0; i < profile->parts.count; i++) {
        job.part = profile->parts.items[i];
        pid_t owner = output->by_process && job.part->pid ? job.part->pid : pid;
        uint32_t ordinal = map_intern(&ordinals, (uint64_t)owner, 0, 0) + 1;
        map_set(&ordinals, (uint64_t)owner, 0, ordinal);
        char *path = part_path(output, owner, ordinal);
        if (conclude(output, path, output_save(path, write_part, &job), &job) != 0)
            status = STATUS_FAILED;
    }
    map_free(&ordinals);
    return status;
}

int profile_output_write(struct profile_output *output, const struct profile *profile, pid_t pid) {
    struct part_job job = {profile, NULL, viewer_graph_create(profile, NULL)};
    int status = write_parts(output, job, pid);
    viewer_graph_destroy(job.graph);
    return status;
}

static char *write_dump(const struct profile_output *output, struct part_job job, pid_t pid,
                        uint32_t thread) {
    const struct profile_part *part = job.part;
    struct profile_output dump = {.pattern = output->pattern, .by_process = output->by_process};
    if (output->stream >= 0) {
        conclude(&dump, expand(output->pattern, pid), write_part(&job, output->stream), &job);
        return dump.first_path;
    }
    char *base = part_path(&dump, output->by_process ? part->pid : pid, 1), suffix[16] = "";
    if (output->by_thread)
        snprintf(suffix, sizeof suffix, "-%02u", thread);
    char *path =
        memory_format("%s.%s%u%s", base, output->by_process ? "dump" : "", part->number, suffix);
    free(base);
    conclude(&dump, path, output_save(path, write_part, &job), &job);
    return dump.first_path;
}

char *profile_output_dump(const struct profile_output *output, const struct profile *profile,
                          const struct profile_part *part, pid_t pid, uint32_t thread) {
    struct part_job job = {profile, part, viewer_graph_create(profile, part)};
    char *path = write_dump(output, job, pid, thread);
    viewer_graph_destroy(job.graph);
    return path;
}
