/* The kernel's own counters, through perf_event_open: hardware, software and breakpoint events.
 *
 * On a hybrid CPU each kind of core has its own PMU, and a plain hardware event sees only one of
 * them. A counter therefore consists of parts, one for each kind of core, which are added up.
 * If a kind lacks the event, the count is scaled up for the time that the thread spent there. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { COUNTER_MAX_PARTS = 4 };

struct counter_event {
    uint32_t type;   /* PERF_TYPE_... */
    uint64_t config; /* for PERF_TYPE_BREAKPOINT, the address whose executions are counted */
};

enum counter_flag {
    COUNTER_INHERIT = 1 << 0,     /* also count threads and processes that start later */
    COUNTER_FROM_EXEC = 1 << 1,   /* start at the next exec, not at once */
    COUNTER_WITH_KERNEL = 1 << 2, /* context switches need this; most users are denied it */
};

struct counter {
    int fds[COUNTER_MAX_PARTS];
    uint32_t kinds[COUNTER_MAX_PARTS]; /* of core, or 0 */
    size_t part_count;
};

/* What the kernel returns for one part. */
struct counter_reading {
    uint64_t value, enabled_ns, running_ns;
};

enum counter_quality {
    COUNTER_NOT_COUNTED, /* it was due to count but never got onto the PMU */
    COUNTER_SCALED,      /* it shared the PMU with other events, so the count is an estimate */
    COUNTER_WHOLE,
};

struct counter_value {
    uint64_t count;
    enum counter_quality quality;
    uint64_t enabled_ns, running_ns;
};

/* Counts one thread (0 is the caller), in the group of `leader` unless that is NULL.
 * Returns 0 or a negative errno, which diagnosis.h explains. */
int counter_open(struct counter *counter, struct counter_event event, pid_t thread, unsigned flags,
                 const struct counter *leader);
/* Gives the total so far, also after the thread has ended. Returns 0 or a negative errno. */
int counter_read(const struct counter *counter, struct counter_value *value);
void counter_close(struct counter *counter);

/* Whether this host lets the caller count an event in user mode: 0 or a negative errno. */
int counter_probe(struct counter_event event);

/* The functions below are the steps of opening a counter, for other users of perf_event_open. */

/* Where the kernel lists its PMUs. */
#define COUNTER_DEVICES "/sys/bus/event_source/devices"
/* Fills in the attributes of each part of an event, and returns how many there are. */
size_t counter_describe(struct counter_event event, unsigned flags, const char *devices,
                        struct perf_event_attr parts[COUNTER_MAX_PARTS]);
/* Returns a close-on-exec descriptor or a negative errno. */
int counter_open_part(struct perf_event_attr *part, pid_t thread, int cpu, int leader_fd);
/* Whether that error only says that this kind of core lacks the event. */
bool counter_part_is_missing(int error);
/* Opens those that exist. Returns 0, or a negative errno if none does. */
int counter_open_parts(struct counter *counter, struct perf_event_attr *parts, size_t part_count,
                       pid_t thread, const struct counter *leader);
struct counter_value counter_combine(const struct counter_reading *parts, size_t part_count);

/* Whether events of this type take the processor's own codes. Where the cores' PMU has a type of
 * its own, perf uses that and not PERF_TYPE_RAW. */
bool counter_type_is_raw(uint32_t type);
