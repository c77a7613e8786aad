/* The options, dumps and table of measured regions; see run_regions.h. Dumps are numbered through
 * the whole run, whichever process makes them. */
#include "tools/cli/run/run_regions.h"

#include "reports/analysis/region_notes.h"
#include "reports/base/text.h"
#include "reports/record/record_time.h"
#include "tools/base/message.h"
#include "tools/cli/spin/spin.h"
#include "tools/host/monotonic.h"

#include <inttypes.h>
#include <string.h>

enum { NAME_COLUMNS = 28 };

bool run_region_option(struct options *options, struct run_regions *regions,
                       struct settings *settings) {
    struct patterns *patterns = &regions->server.patterns;
    for (unsigned trigger = 1; trigger_option(trigger); trigger <<= 1) {
        if (option_value(options, 0, trigger_option(trigger))) {
            patterns_add(patterns, trigger, options->value, settings);
            return true;
        }
    }
    if (option_value(options, 0, "collect-atstart"))
        patterns_collect_at_start(patterns, option_is_yes(options), settings);
    else if (option_value(options, 0, "instr-atstart"))
        settings->regions.starts_stopped = !option_is_yes(options);
    else
        return false;
    return true;
}

static char *write_dump(void *context, const struct record_file *file, const char *trigger) {
    struct run_regions *regions = context;
    struct profile *profile = regions->profile;
    size_t first = profile->parts.count;
    /* A dump's spin-waiting is its own, so the events and the notice for it go again below. */
    size_t event_count = profile->event_count, notice_count = profile->notices.count;
    int error = builder_dump(regions->server.builder, file);
    if (error)
        message("the counters of process %d are damaged: %s", file->record->header.pid,
                strerror(-error));
    regions->dump_count++;
    spin_add_notice(profile, first);
    char *path = NULL;
    for (size_t i = first; i < profile->parts.count; i++) {
        struct profile_part *part = profile->parts.items[i];
        part->number = regions->dump_count;
        part->trigger = profile_string(profile, trigger);
        char *written = profile_output_dump(regions->output, profile, part, regions->first_pid,
                                            (uint32_t)(i - first + 1));
        regions->has_failed |= error || !written;
        if (path)
            free(written);
        else
            path = written;
    }
    profile_drop_parts(profile, first);
    profile->event_count = event_count;
    profile->notices.count = notice_count;
    if (path) {
        char **kept = regions->first_dump ? &regions->last_dump : &regions->first_dump;
        free(*kept);
        *kept = memory_copy_string(path);
    }
    return path;
}

static struct region_sum *sum_named(struct run_regions *regions, uint32_t name) {
    ARRAY_EACH (struct region_sum, sum, &regions->sums) {
        if (sum->name == name)
            return sum;
    }
    ARRAY_PUSH(&regions->sums, (struct region_sum){.name = name});
    return &ARRAY_LAST(&regions->sums);
}

static void add_regions(void *context, const struct record_file *file, bool ran) {
    struct run_regions *regions = context;
    const struct record *record = file->record;
    uint32_t count = record_published(&record->header.region_count, RECORD_MAX_REGIONS);
    for (uint32_t i = 0; ran && i < count; i++) {
        struct record_region region = RECORD_COPY(record->regions[i]);
        region.name[sizeof region.name - 1] = 0;
        struct region_sum *sum = sum_named(regions, profile_string(regions->profile, region.name));
        sum->entries += region.entries;
        record_set_time(file, region.costs);
        region.costs[EVENT_CYCLES] /= TICKS_PER_CYCLE;
        for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
            sum->costs[event] += region.costs[event];
    }
}

static void note_pid(void *context, pid_t guest) {
    struct run_regions *regions = context;
    regions->first_pid = guest;
}

void run_regions_start(struct run_regions *regions, struct collector *collector,
                       struct builder *builder, struct profile *profile,
                       struct profile_output *output) {
    regions->profile = profile;
    regions->output = output;
    regions->server.builder = builder;
    regions->server.context = regions;
    regions->server.dump = write_dump;
    region_server_attach(&regions->server, collector);
    collector_observe(collector, &(struct collector_observer){.context = regions,
                                                              .started = note_pid,
                                                              .record_ended = add_regions});
}

void run_regions_note(struct run_regions *regions) {
    region_server_warn(&regions->server);
    for (size_t i = 0; i < regions->sums.count; i++) {
        const struct region_sum *sum = &regions->sums.items[i];
        struct region_note note = {.name = profile_text(regions->profile, sum->name),
                                   .entries = sum->entries};
        enum event event;
        for (size_t column = 0; builder_event(regions->server.builder, column, &event); column++) {
            note.costs[column] = sum->costs[event];
            note.events |= UINT64_C(1) << column;
        }
        region_note_write(regions->profile, i, &note);
    }
    if (regions->sums.count && (regions->output->by_process || regions->output->by_thread)) {
        char *run = memory_format("%d.%" PRIu64, regions->first_pid, monotonic_ns());
        profile_set_note(regions->profile, PROFILE_NOTE_REGIONS_OF, run);
        free(run);
    }
}

static void print_table(const struct run_regions *regions, FILE *out) {
    bool has_cycles = profile_find_event(regions->profile, "Cycles") >= 0;
    fprintf(out, "\n%-*s %11s %18s", NAME_COLUMNS, "Region", "Entries", "Instructions");
    fprintf(out, "%*s\n", has_cycles ? 19 : 0, has_cycles ? "Cycles" : "");
    ARRAY_EACH (const struct region_sum, sum, &regions->sums) {
        char *name = text_fit(profile_text(regions->profile, sum->name), NAME_COLUMNS);
        fprintf(out, "%s%*s %11s %18s", name, (int)(NAME_COLUMNS - text_width(name)), "",
                text_count(sum->entries).text, text_count(sum->costs[EVENT_IR]).text);
        if (has_cycles)
            fprintf(out, " %18s", text_count(sum->costs[EVENT_CYCLES]).text);
        fputc('\n', out);
        free(name);
    }
}

void run_regions_print(const struct run_regions *regions, FILE *out) {
    if (regions->sums.count)
        print_table(regions, out);
    if (regions->first_dump) {
        fputs("\nThe totals leave out what went into ", out);
        fputs(regions->last_dump ? "the dumps " : "the dump ", out);
        text_write_terminal(out, regions->first_dump);
        fputs(regions->last_dump ? " to " : "", out);
        text_write_terminal(out, regions->last_dump ? regions->last_dump : "");
        fputc('\n', out);
    }
    fflush(out);
}
