/* Common to the programs that use perf_event_open and expect a PMU to answer. Each runs the check
 * that its argument names. */
#pragma once

#include "tests/guests/check.h"
#include "tests/guests/processor.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>

#define ATTR(event, ...)                                               \
    (&(struct perf_event_attr){.size = sizeof(struct perf_event_attr), \
                               .type = PERF_TYPE_HARDWARE,             \
                               .config = PERF_COUNT_HW_##event,        \
                               __VA_ARGS__})

/* The library's own instructions around a measured stretch are fewer than this. */
enum { SLACK = 20000 };

static inline int open_event(struct perf_event_attr *attr, pid_t target, int cpu, int leader) {
    return (int)syscall(SYS_perf_event_open, attr, target, cpu, leader, 0);
}

static inline uint64_t value_of(int fd) {
    uint64_t value;
    CHECK(read(fd, &value, sizeof value) == sizeof value);
    return value;
}

/* Two instructions and one branch a round. */
static inline void spin(uint64_t rounds) {
    __asm__ volatile(COUNT_DOWN : "+r"(rounds) : : "cc");
}

static inline int is_about(uint64_t value, uint64_t least) {
    return value >= least && value < least + SLACK;
}

struct named_check {
    const char *name;
    void (*run)(void);
};

static inline int run_named(const struct named_check *checks, const char *name) {
    while (checks->name && strcmp(checks->name, name) != 0)
        checks++;
    CHECK(checks->name);
    checks->run();
    return 0;
}
