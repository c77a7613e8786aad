/* Picks a reader for each file by its first bytes, and reports problems. See profile_input.h. */
#include "tools/cli/profile_input.h"

#include "reports/analysis/merge.h"
#include "reports/callgrind/callgrind_reader.h"
#include "reports/perf_data/sample_reader.h"
#include "tools/base/message.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

bool filter_option(struct options *options, struct hot_spot_filter *filter) {
    if (option_value(options, 0, "function"))
        filter->function = options->value;
    else if (option_value(options, 0, "object"))
        filter->object = options->value;
    else if (option_value(options, 0, "file"))
        filter->file = options->value;
    else
        return false;
    return true;
}

bool inline_option(struct options *options, struct profile_input *input) {
    if (!option_value(options, 0, "inline"))
        return false;
    input->stacks.hides_inlined = !option_is_yes(options);
    return true;
}

static bool is_profile_name(const char *name) {
    static const char *const prefixes[] = {"callgrind.out", "cachegrind.out", "perf.data"};
    static const char *const endings[] = {".html", ".folded", ".json", ".csv", ".md",
                                          ".txt",  ".old",    ".svg",  ".png"};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < LENGTH_OF(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return false;
    for (size_t i = 0; i < LENGTH_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* The length of "callgrind.out.PID" in a name that may go on with a thread's or dump's number. */
static size_t run_name_length(const char *name) {
    size_t start = strcspn(name, "0123456789");
    return start + strspn(name + start, "0123456789");
}

static int compare_times(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? COMPARE(a.tv_sec, b.tv_sec) : COMPARE(a.tv_nsec, b.tv_nsec);
}

/* Mentions other files that seem to be of the same run. They are not added automatically, because
 * process IDs are reused, above all in containers. */
static void mention_siblings(const char *name, const struct words *candidates) {
    size_t length = run_name_length(name), count = 0;
    ARRAY_EACH (const char *const, other, &candidates->all)
        count += run_name_length(*other) == length && strncmp(*other, name, length) == 0;
    if (count > 1)
        message("reading only %s; to add up the %zu files like it, name them: %.*s*", name, count,
                (int)length, name);
}

static const char *newest_profile(void) {
    DIR *folder = opendir(".");
    if (!folder)
        message_fatal("cannot look for a profile here: %s", strerror(errno));
    struct words candidates = {0};
    const char *newest = NULL;
    struct timespec newest_time = {0};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (!is_profile_name(entry->d_name) || stat(entry->d_name, &status) != 0 ||
            !S_ISREG(status.st_mode) || !status.st_size)
            continue;
        ARRAY_PUSH(&candidates.all, memory_copy_string(entry->d_name));
        int order = newest ? compare_times(status.st_mtim, newest_time) : 1;
        if (order > 0 || (order == 0 && strverscmp(entry->d_name, newest) > 0)) {
            newest = ARRAY_LAST(&candidates.all);
            newest_time = status.st_mtim;
        }
    }
    closedir(folder);
    if (!newest)
        message_fatal("no callgrind.out.*, cachegrind.out.* or perf.data here; name a file, or "
                      "make one with: simprof COMMAND");
    mention_siblings(newest, &candidates);
    ARRAY_EACH (const char *, candidate, &candidates.all) {
        if (*candidate != newest)
            free((void *)*candidate);
    }
    ARRAY_FREE(&candidates.all);
    return newest;
}

static void read_samples(const char *path, int fd, struct profile *profile, struct stacks *stacks,
                         struct remarks *remarks) {
    char *error = NULL;
    struct perf_data *data = perf_data_read(fd, &error);
    const char *problem = data ? samples_read(data, profile, stacks, remarks) : error;
    if (problem)
        message_fatal("%s: %s", path, problem);
    perf_data_close(data);
}

static void read_callgrind(const char *path, int fd, struct profile *profile) {
    struct callgrind_problem problem;
    bool read = callgrind_read(profile, fd, &problem);
    if (!read && !problem.line)
        message_fatal("%s: %s", path, problem.text);
    if (*problem.text)
        message("%s:%" PRIu64 ": %s%s", path, problem.line, read ? "warning: " : "", problem.text);
    if (!read)
        exit(STATUS_FAILED);
}

/* Copies the first bytes without consuming them. A pipe gives those that have arrived; perf writes
 * its header in one piece. */
static ssize_t peek(int fd, mode_t mode, char *bytes, size_t size) {
    if (S_ISSOCK(mode))
        return recv(fd, bytes, size, MSG_PEEK | MSG_WAITALL);
    if (!S_ISFIFO(mode))
        return pread(fd, bytes, size, 0);
    int copy[2];
    if (pipe2(copy, O_CLOEXEC) != 0)
        message_fatal("cannot make a pipe: %s", strerror(errno));
    ssize_t got = tee(fd, copy[1], size, 0);
    if (got > 0)
        got = read(copy[0], bytes, size);
    close(copy[0]);
    close(copy[1]);
    return got;
}

static void read_file(struct profile_input *input, const char *path, struct profile *profile,
                      struct remarks *remarks) {
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        message_fatal("cannot read %s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        message_fatal("cannot read %s: %s", path, strerror(EISDIR));
    if (S_ISREG(status.st_mode) && status.st_mtime < input->modified)
        input->modified = status.st_mtime;
    char start[16];
    ssize_t size = peek(fd, status.st_mode, start, sizeof start);
    if (size > 0 && perf_data_recognise(start, (size_t)size))
        read_samples(path, fd, profile, &input->stacks, remarks);
    else
        read_callgrind(path, fd, profile);
    if (input->stacks.hides_inlined)
        profile_fold_inlined(profile);
}

void profile_input_read(struct profile_input *input) {
    if (!input->paths.all.count)
        ARRAY_PUSH(&input->paths.all, newest_profile());
    input->modified = INT64_MAX;
    struct remarks remarks = {0};
    read_file(input, input->paths.all.items[0], &input->profile, &remarks);
    for (size_t i = 1; i < input->paths.all.count; i++) {
        const char *path = input->paths.all.items[i];
        struct profile next = {0};
        read_file(input, path, &next, &remarks);
        profiles_fold_to_match(&input->profile, &next);
        const char *problem = merge_profiles(&input->profile, &next, &remarks);
        if (problem)
            message_fatal("cannot add %s: %s", path, problem);
        profile_free(&next);
    }
    ARRAY_EACH (char *, text, &remarks.texts)
        message("warning: %s", *text);
    remarks_free(&remarks);
}

void choose_events(struct metrics *metrics, const struct profile *profile, const char *path,
                   const struct words *events) {
    ARRAY_EACH (const char *const, list, &events->all) {
        char *copy = memory_copy_string(*list);
        for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
            if (strcmp(name, "all") == 0)
                metrics_add_all(metrics, profile);
            else if (!metrics_add(metrics, profile, name))
                message_fatal("%s has no event '%s'; it has %s", path, name,
                              metric_known_names(profile));
        }
        free(copy);
    }
}
