/* Opens and reads the kernel's counters; see counter.h. */
#include "tools/host/counter.h"

#include "isa/host/raw_event.h"
#include "reports/base/array.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/hw_breakpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The upper half of a generic event's config selects the PMU. */
enum { PMU_TYPE_SHIFT = 32 };

static bool read_pmu_type(const char *devices, const char *name, uint32_t *type) {
    char path[PATH_MAX];
    char line[32];
    (void)snprintf(path, sizeof path, "%s/%s/type", devices, name);
    FILE *file = fopen(path, "re");
    bool is_read = file && fgets(line, sizeof line, file);
    if (is_read)
        *type = (uint32_t)strtoul(line, NULL, 10);
    if (file)
        (void)fclose(file);
    return is_read;
}

bool counter_type_is_raw(uint32_t type) {
    DIR *folder = type >= PERF_TYPE_MAX ? opendir(COUNTER_DEVICES) : NULL;
    bool is_raw = type == PERF_TYPE_RAW;
    uint32_t found;
    for (const struct dirent *entry; folder && !is_raw && (entry = readdir(folder));)
        is_raw = raw_event_is_pmu(entry->d_name) &&
                 read_pmu_type(COUNTER_DEVICES, entry->d_name, &found) && found == type;
    if (folder)
        closedir(folder);
    return is_raw;
}

/* Returns the number of kinds of core, which is 0 where all cores are alike. */
static size_t find_hybrid_pmus(const char *devices, uint32_t types[COUNTER_MAX_PARTS]) {
    static const char *const kinds[] = {"cpu_core", "cpu_atom", "cpu_lowpower"};
    size_t count = 0;
    for (size_t i = 0; i < LENGTH_OF(kinds); i++)
        count += read_pmu_type(devices, kinds[i], &types[count]);
    return count;
}

size_t counter_describe(struct counter_event event, unsigned flags, const char *devices,
                        struct perf_event_attr parts[COUNTER_MAX_PARTS]) {
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = event.type,
        .config = event.config,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .inherit = (flags & COUNTER_INHERIT) != 0,
        .disabled = (flags & COUNTER_FROM_EXEC) != 0,
        .enable_on_exec = (flags & COUNTER_FROM_EXEC) != 0,
        .exclude_kernel = !(flags & COUNTER_WITH_KERNEL),
        .exclude_hv = !(flags & COUNTER_WITH_KERNEL),
    };
    if (event.type == PERF_TYPE_BREAKPOINT) {
        attributes.config = 0;
        attributes.bp_type = HW_BREAKPOINT_X;
        attributes.bp_addr = event.config;
        attributes.bp_len = sizeof(long);
    }
    parts[0] = attributes;

    uint32_t pmus[COUNTER_MAX_PARTS];
    bool generic = event.type == PERF_TYPE_HARDWARE || event.type == PERF_TYPE_HW_CACHE;
    size_t pmu_count = generic ? find_hybrid_pmus(devices, pmus) : 0;
    for (size_t i = 0; i < pmu_count; i++) {
        parts[i] = attributes;
        parts[i].config |= (uint64_t)pmus[i] << PMU_TYPE_SHIFT;
    }
    return pmu_count ? pmu_count : 1;
}

int counter_open_part(struct perf_event_attr *part, pid_t thread, int cpu, int leader_fd) {
    long fd = syscall(SYS_perf_event_open, part, thread, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}

bool counter_part_is_missing(int error) {
    return error == -ENOENT || error == -EINVAL || error == -EOPNOTSUPP || error == -ENODEV;
}

static uint32_t kind_of_core(const struct perf_event_attr *part) {
    return part->type == PERF_TYPE_RAW ? 0 : (uint32_t)(part->config >> PMU_TYPE_SHIFT);
}

int counter_open_parts(struct counter *counter, struct perf_event_attr *parts, size_t part_count,
                       pid_t thread, const struct counter *leader) {
    *counter = (struct counter){0};
    int error = 0;
    for (size_t i = 0; i < part_count; i++) {
        int leader_fd = -1; /* a group can't span PMUs */
        for (size_t k = 0; leader && k < leader->part_count; k++)
            if (leader->kinds[k] == kind_of_core(&parts[i]))
                leader_fd = leader->fds[k];
        int fd = counter_open_part(&parts[i], thread, -1, leader_fd);
        if (fd >= 0) {
            counter->kinds[counter->part_count] = kind_of_core(&parts[i]);
            counter->fds[counter->part_count++] = fd;
        } else if (counter_part_is_missing(fd)) {
            error = fd;
        } else {
            counter_close(counter);
            return fd;
        }
    }
    return counter->part_count ? 0 : error;
}

int counter_open(struct counter *counter, struct counter_event event, pid_t thread, unsigned flags,
                 const struct counter *leader) {
    struct perf_event_attr parts[COUNTER_MAX_PARTS];
    size_t part_count = counter_describe(event, flags, COUNTER_DEVICES, parts);
    return counter_open_parts(counter, parts, part_count, thread, leader);
}

/* Every part is enabled all the time but runs only while the thread is on its kind of core, so
 * scaling the parts one by one would count the whole run once for each. */
struct counter_value counter_combine(const struct counter_reading *parts, size_t part_count) {
    struct counter_value sum = {.quality = COUNTER_WHOLE};
    for (size_t i = 0; i < part_count; i++) {
        sum.count += parts[i].value;
        sum.running_ns += parts[i].running_ns;
        if (parts[i].enabled_ns > sum.enabled_ns)
            sum.enabled_ns = parts[i].enabled_ns;
    }
    /* The parts' clocks are read one after another, so they never add up exactly and need some
     * slack. */
    uint64_t slack_ns = part_count > 1 ? sum.enabled_ns / 1000 : 0;
    if (sum.running_ns + slack_ns >= sum.enabled_ns)
        return sum;
    if (sum.running_ns == 0) {
        sum.count = 0;
        sum.quality = COUNTER_NOT_COUNTED;
    } else {
        sum.count = (uint64_t)((long double)sum.count * sum.enabled_ns / sum.running_ns);
        sum.quality = COUNTER_SCALED;
    }
    return sum;
}

int counter_read(const struct counter *counter, struct counter_value *value) {
    struct counter_reading parts[COUNTER_MAX_PARTS];
    for (size_t i = 0; i < counter->part_count; i++) {
        ssize_t size = read(counter->fds[i], &parts[i], sizeof parts[i]);
        if (size != (ssize_t)sizeof parts[i])
            return size < 0 ? -errno : -EIO;
    }
    *value = counter_combine(parts, counter->part_count);
    return 0;
}

void counter_close(struct counter *counter) {
    while (counter->part_count)
        close(counter->fds[--counter->part_count]);
}

int counter_probe(struct counter_event event) {
    struct counter counter;
    int error = counter_open(&counter, event, 0, 0, NULL);
    counter_close(&counter);
    return error;
}
