/* Compares the call counts of the hottest functions with hardware breakpoints on their entries.
 *
 * A breakpoint is set on an address before the command starts, and fires in every process of the
 * tree. So an earlier run says where the function will be, and the counting run itself must show
 * that it was there, and that no process had other code at that address. */
#include "tools/validate/validation.h"

#include "reports/base/text.h"

#include <math.h>

enum {
    MOST_FUNCTIONS = 8,
    MOST_CANDIDATES = 40,
    MOST_COSTLY_ROWS = 2, /* for hot functions that are called too often to count */
};

static const char NO_SOLE_ADDRESS[] =
    "its address differs between processes or runs, or other code has it too";

struct watch {
    struct place entry;
    struct row row;
};

/* Returns the place's address, or 0 unless it has exactly one and no other code was ever mapped
 * there. */
static uint64_t sole_address(const code_mappings *mappings, struct place place) {
    uint64_t address = 0;
    ARRAY_EACH (struct code_mapping, mapping, mappings) {
        uint64_t distance = place.offset - mapping->place.offset;
        if (mapping->place.file != place.file || distance >= mapping->end - mapping->start)
            continue;
        if (address && address != mapping->start + distance)
            return 0;
        address = mapping->start + distance;
    }
    ARRAY_EACH (struct code_mapping, mapping, mappings) {
        struct place there;
        if (code_mapping_place(mapping, address, &there) &&
            (there.file != place.file || there.offset != place.offset))
            return 0;
    }
    return address;
}

/* A breakpoint can't tell a call from a jump back to the entry, so those are counted too. */
static double entries_in(const struct simulation *simulation, struct place entry) {
    bool can_tell = !place_counts_get(&simulation->uncertain, entry);
    return (double)place_counts_get(can_tell ? &simulation->executions : &simulation->calls, entry);
}

static struct row row_for(struct validation *validation, struct place entry) {
    struct row row = {.event = "calls",
                      .subject = validation_function_name(validation, entry),
                      .value = entries_in(&validation->simulation, entry)};
    if (row.value != (double)place_counts_get(&validation->simulation.calls, entry))
        row.note = "with jumps to the function's first instruction";
    return row;
}

static void take_reference(struct validation *validation, struct row *row, struct place entry,
                           const struct readings *counts) {
    row->source = "breakpoint";
    row->reference = estimate_count(counts);
    row->runs = counts->count;
    if (row->value == row->reference.value)
        return;
    double again = entries_in(validation_second_simulation(validation), entry);
    row->reference.noise = fmax(row->reference.noise, fabs(again - row->value));
    row->note = row->reference.noise > 0
                    ? "the number of calls varies from run to run"
                    : "a program that goes by the clock or the CPU may differ for good reason";
}

static size_t choose(struct validation *validation, struct watch *watches,
                     struct measurement *measurements) {
    const struct simulation *simulation = &validation->simulation;
    struct place_counts hottest = {0};
    functions_group(&validation->functions,
                    simulation->cycles.total ? &simulation->cycles : &simulation->executions,
                    &hottest);
    uint64_t budget = validation->options->call_limit;
    size_t count = 0;
    for (size_t i = 0; i < hottest.all.count && i < MOST_CANDIDATES && count < MOST_FUNCTIONS;
         i++) {
        struct place entry = hottest.all.items[i].place;
        if (!functions_is_entry(entry) || !place_counts_get(&simulation->calls, entry))
            continue;
        struct row row = row_for(validation, entry);
        uint64_t entries = (uint64_t)row.value;
        uint64_t address = sole_address(&validation->seen.mappings, entry);
        if (address && entries <= budget) {
            budget -= entries;
            watches[count] = (struct watch){entry, row};
            measurements[count++] = (struct measurement){.event = {PERF_TYPE_BREAKPOINT, address}};
        } else if (i < MOST_COSTLY_ROWS) {
            if (validation->facts.software_error)
                row.note = validation_explain(validation, validation->facts.software_error);
            else if (entries > budget)
                row.note = findings_text(validation->table,
                                         "called too often to count: --call-limit is %s",
                                         text_count(validation->options->call_limit).text);
            else
                row.note = NO_SOLE_ADDRESS;
            findings_add(validation->table, row);
        }
    }
    place_counts_free(&hottest);
    return count;
}

void check_calls(struct validation *validation) {
    struct watch watches[MOST_FUNCTIONS];
    struct measurement measurements[MOST_FUNCTIONS];
    struct observations seen = {.files = &validation->files};
    size_t count = choose(validation, watches, measurements);
    validation_progress(validation, "counting calls with breakpoints");
    validation_expect_run(validation,
                          measure_events(&validation->command, measurements, count, 1, &seen));

    /* Functions whose counts differ are counted again, to see how much the native counts vary. */
    struct measurement repeated[MOST_FUNCTIONS];
    struct measurement *latest[MOST_FUNCTIONS];
    size_t repeated_count = 0;
    for (size_t i = 0; i < count; i++) {
        latest[i] = &measurements[i];
        if (measurements[i].counts.count &&
            measurements[i].counts.values[0] != watches[i].row.value) {
            latest[i] = &repeated[repeated_count++];
            *latest[i] = measurements[i];
        }
    }
    validation_expect_run(validation, measure_events(&validation->command, repeated, repeated_count,
                                                     validation->options->runs - 1, &seen));
    for (size_t i = 0; i < count; i++) {
        struct row row = watches[i].row;
        if (!latest[i]->counts.count) {
            row.note = "this host has no free hardware breakpoint";
        } else if (sole_address(&seen.mappings, watches[i].entry) != latest[i]->event.config) {
            row.note = NO_SOLE_ADDRESS;
        } else {
            take_reference(validation, &row, watches[i].entry, &latest[i]->counts);
        }
        findings_add(validation->table, row);
    }
    observations_free(&seen);
}
