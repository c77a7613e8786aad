/* The builder's state, and the parts of the profile that are still being added to. */
#pragma once

#include "reports/builder/builder.h"
#include "reports/builder/counts.h"
#include "reports/builder/objects.h"
#include "reports/builder/run_time.h"
#include "reports/builder/threads.h"
#include "reports/record/mark.h"

struct open_part {
    struct profile_part *part;
    struct counts counts;
    bool is_partial; /* it lacks some of what its processes ran */
};

/* Where a process, or one of its threads, was last dumped or zeroed. */
struct bank_mark {
    uint32_t record;
    int bank;
    struct tally_mark mark;
    struct thread_marks threads;
};

struct builder {
    struct profile *profile;
    struct builder_options options;
    enum event events[PROFILE_EVENT_COUNT]; /* those of the profile, in its order */
    size_t event_count;                     /* without those that `examine` adds */
    struct objects *objects;
    ARRAY(struct open_part) parts;
    ARRAY(struct bank_mark) marks;
    struct run_totals totals;
    struct run_time time;
    struct kernel_entries kernel_entries; /* of the part that all processes share */
    uint64_t cost_so_far;                 /* see struct tally_visitor */
    bool is_finished;
    /* With keeps_thread_parts: a builder whose parts are not on the profile's list. It shares the
     * profile's names and the objects. */
    struct builder *by_thread;
    bool is_by_thread, has_dropped_threads, was_marked;
    uint32_t record_count;
};

struct open_part *parts_open(struct builder *builder);
/* Tallies a record into the parts that the options choose. Returns 0 or a negative errno. */
int parts_add_record(struct builder *builder, const struct record_file *file, bool is_dump);
uint64_t parts_total_so_far(const struct open_part *open, size_t event);
