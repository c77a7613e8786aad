/* Runs the command under the simulator and sums its records by place; see simulation.h. */
#include "tools/validate/simulation.h"

#include "reports/builder/run_time.h"
#include "tools/base/message.h"
#include "tools/collector/collector.h"
#include "tools/collector/progress.h"
#include "tools/pmu/pmu.h"

#include <string.h>

struct reading {
    struct simulation *simulation;
    struct string_pool *files;
    uint32_t vdso;
    int fds[3];
    int error;
    struct run_time *time;

    /* Of the record being read. */
    code_mappings modules;
    struct map branches; /* by module and address */
};

static struct place place_of(const struct reading *reading, struct tally_place where) {
    struct place place = {0};
    if (where.module < reading->modules.count)
        code_mapping_place(&reading->modules.items[where.module], where.address, &place);
    return place;
}

static void add_instruction(struct reading *reading, struct tally_place where,
                            const uint64_t costs[PROFILE_EVENT_COUNT]) {
    struct simulation *simulation = reading->simulation;
    struct place place = place_of(reading, where);
    place_counts_add(&simulation->executions, place, costs[EVENT_IR]);
    place_counts_add(&simulation->cycles, place, costs[EVENT_CYCLES]);
    place_counts_add(&simulation->times, place, costs[EVENT_TIME]);
    if (place.file != reading->vdso)
        return;
    simulation->in_vdso.instructions += costs[EVENT_IR];
    simulation->in_vdso.conditional_branches += costs[EVENT_BC];
    simulation->in_vdso.indirect_branches += costs[EVENT_BI];
    if (map_get(&reading->branches, where.module, where.address) != MAP_ABSENT)
        simulation->in_vdso.branches += costs[EVENT_IR];
}

static void on_instructions(void *context, uint32_t module,
                            const struct tally_instruction *instructions, size_t count) {
    for (size_t i = 0; i < count; i++)
        add_instruction(context, (struct tally_place){module, instructions[i].address},
                        instructions[i].costs);
}

static void on_call(void *context, const struct tally_call *call) {
    struct reading *reading = context;
    place_counts_add(&reading->simulation->calls, place_of(reading, call->target), call->count);
}

static void find_branches(struct reading *reading, const struct record *record) {
    uint32_t count = record_published(&record->header.block_count, RECORD_MAX_BLOCKS);
    for (uint32_t b = 0; b < count; b++) {
        struct record_block block = RECORD_COPY(record->blocks[b]);
        if ((uint64_t)block.first_instruction + block.instruction_count > RECORD_MAX_INSTRUCTIONS)
            continue;
        struct tally_place where = {block.module, block.address};
        for (uint32_t i = 0; i < block.instruction_count; i++) {
            struct record_instruction instruction =
                record->instructions[block.first_instruction + i];
            if (instruction.flags & RECORD_BRANCH)
                map_set(&reading->branches, where.module, where.address, 0);
            if (instruction.flags & (RECORD_BRANCH | RECORD_IN_STUB))
                place_counts_add(&reading->simulation->uncertain, place_of(reading, where), 1);
            where.address += instruction.length;
        }
    }
}

static void on_record_ended(void *context, const struct record_file *file, bool ran) {
    struct reading *reading = context;
    const struct record *record = file->record;
    if (!ran)
        return;
    uint32_t count = record_published(&record->header.module_count, RECORD_MAX_MODULES);
    for (uint32_t i = 0; i < count; i++) {
        struct record_module module = RECORD_COPY(record->modules[i]);
        char *path = record_string(record, module.path);
        code_mappings_add(&reading->modules, reading->files, path, module.start, module.end,
                          module.file_offset);
        free(path);
    }
    find_branches(reading, record);
    struct quantities totals = {0};
    struct tally_visitor visitor = {
        .context = reading, .instructions = on_instructions, .call = on_call};
    int error = tally_totals(file, TALLY_ALL_BANKS, totals.of);
    if (error || (error = tally_visit(file, TALLY_ALL_BANKS, &visitor)))
        reading->error = error;
    quantities_add(&reading->simulation->totals, &totals);
    reading->simulation->thread_count +=
        record_thread_count(record) - (file->from_exec && file->origin_id);
    run_time_add_record(reading->time, file);
    ARRAY_FREE(&reading->modules);
    map_free(&reading->branches);
    reading->branches = (struct map){0};
}

static void redirect(void *context) {
    const struct reading *reading = context;
    streams_redirect(reading->fds);
}

void simulation_run(struct simulation *simulation, const struct guest_options *guest,
                    const struct native_command *command, struct string_pool *files) {
    *simulation = (struct simulation){0};
    struct reading reading = {simulation, files, .vdso = string_pool_add(files, PLACE_VDSO),
                              .time = memory_allocate(1, sizeof *reading.time)};
    int error = streams_begin(command->streams, reading.fds);
    if (error)
        message_fatal("cannot set up the command's input and output: %s", strerror(-error));

    struct collector *collector = collector_create(guest, COLLECTOR_PARENT);
    pmu_attach(collector, guest);
    struct progress progress;
    struct collector_outcome outcome;
    collector_observe(collector, &(struct collector_observer){.context = &reading,
                                                              .before_exec = redirect,
                                                              .record_ended = on_record_ended});
    if (!guest->quiet)
        progress_attach(&progress, collector);
    int status = collector_run(collector, command->arguments, &outcome);
    streams_end(command->streams);
    if (status != 0)
        exit(status);
    if (outcome.interrupted) {
        message("interrupted");
        if (outcome.wait_status == 0)
            exit(STATUS_FAILED); /* never the status of an agreement */
        collector_exit(&outcome);
    }
    collector_destroy(collector);
    if (reading.error)
        message_fatal("cannot read the simulated counters: %s", strerror(-reading.error));
    simulation->status = outcome.wait_status;
    struct critical_path path =
        run_time_path(reading.time, simulation->totals.of, guest->settings.clock.core_count);
    simulation->run_time_ns = critical_path_length(&path);
    free(reading.time);
}

void simulation_free(struct simulation *simulation) {
    place_counts_free(&simulation->executions);
    place_counts_free(&simulation->cycles);
    place_counts_free(&simulation->times);
    place_counts_free(&simulation->calls);
    place_counts_free(&simulation->uncertain);
}

uint64_t simulation_total(const struct simulation *simulation, enum event event) {
    return simulation->totals.of[event];
}

struct step_counts simulation_steps(const struct simulation *simulation) {
    const struct step_counts *vdso = &simulation->in_vdso;
    return (struct step_counts){
        simulation_total(simulation, EVENT_IR) - vdso->instructions,
        simulation_total(simulation, EVENT_BRANCHES) - vdso->branches,
        simulation_total(simulation, EVENT_BC) - vdso->conditional_branches,
        simulation_total(simulation, EVENT_BI) - vdso->indirect_branches,
    };
}
