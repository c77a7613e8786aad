/* Reads perf's -e syntax: names, raw codes, modifiers, terms and groups, as in
 *
 *     {cycles,instructions}:u,r00c4,cpu/mem-loads,ldlat=30/P,branches/period=1000,name=jumps/
 *
 * Groups change nothing, because simulated events are never multiplexed. */
#pragma once

#include "reports/base/array.h"
#include "reports/named_event.h"
#include "tools/collector/guest_options.h"

struct listed_event {
    const struct named_event *event;
    char *label;      /* as the user wrote it, with its group's modifiers */
    bool kernel_only; /* of which the simulator sees nothing */
    uint64_t period, frequency, least_latency; /* 0 unless a term gives them */
};

struct event_list {
    struct listed_event *items; /* an ARRAY */
    size_t count, capacity;
};

/* Appends the events, or ends simprof with a message. The options say which CPU's raw codes are
 * meant. */
void event_list_add(struct event_list *list, const char *text, const struct guest_options *guest);

/* Sets the cheapest model that is at least `least` and serves the events, unless the user has named
 * one. If that is too cheap, it ends simprof with a message. */
void event_list_choose_model(const struct event_list *list, enum model least,
                             struct guest_options *guest);
