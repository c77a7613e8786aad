/* Damages a small record, and takes it through the sample ring, the tally, the builder and the
 * writer. Our reader must accept the profile.
 *
 * The record is made here from the structures, and an input names a region and an offset in it for
 * each store, so no seed depends on the record's layout. */
#include "reports/builder/builder.h"
#include "reports/callgrind/callgrind_reader.h"
#include "reports/callgrind/callgrind_writer.h"
#include "reports/record/live_bank.h"
#include "reports/record/record_bank.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : broken(#condition))
#define TABLE(name, size) \
    { offsetof(struct record, name), size }
#define IN_BANK(name) (RECORD_BANK_OFFSET(0) + offsetof(struct record_bank, name))

enum { BLOCKS = 8, LENGTH = 3, ARCS = 4, ROUTES = 4, RUNS = 100, START = 0x1000, MOST_STORES = 32 };
enum { TOP_FRAME = RECORD_MAX_FRAMES + FRAME_HEADROOM - 1 };

static const struct {
    uint64_t offset, size;
} REGIONS[] = {
    TABLE(header, sizeof(struct record_header)),
    TABLE(modules, 2 * sizeof(struct record_module)),
    TABLE(functions, ARCS * sizeof(struct record_function)),
    TABLE(blocks, BLOCKS * sizeof(struct record_block)),
    TABLE(instructions, sizeof(struct record_instruction) * BLOCKS * LENGTH),
    TABLE(arcs, ARCS * sizeof(struct record_arc)),
    TABLE(threads, sizeof(struct record_thread)),
    TABLE(python_functions, 2 * sizeof(struct record_python_function)),
    TABLE(text, 16),
    TABLE(sampling.head, 8),
    TABLE(sampling.tail, 8),
    TABLE(sampling.ring, 2 * sizeof(struct record_sample)),
    {IN_BANK(top), offsetof(struct record_bank, counters)},
    {IN_BANK(counters), sizeof(uint64_t) * 2 * BLOCKS},
    {IN_BANK(cells), 512},
    {IN_BANK(pending), 256},
    {IN_BANK(arcs), ARCS * sizeof(struct bank_arc)},
    {IN_BANK(wide_arcs), sizeof(struct bank_wide_arc) * ARCS},
    {IN_BANK(frames[TOP_FRAME]), sizeof(struct bank_frame)},
    TABLE(routes, ROUTES * sizeof(struct record_route)),
    {IN_BANK(route_counters), ROUTES * sizeof(uint64_t)},
};

static _Noreturn void broken(const char *condition) {
    fprintf(stderr, "broken invariant: %s\n", condition);
    abort();
}

static void store(const struct record_file *file, uint64_t offset, const void *bytes, size_t size) {
    REQUIRE(pwrite(file->fd, bytes, size, (off_t)offset) == (ssize_t)size);
}

static void store_word(const struct record_file *file, uint64_t offset, uint64_t word) {
    store(file, offset, &word, sizeof word);
}

static void make_blocks(const struct record_file *file) {
    struct record *record = file->record;
    struct record_header *header = &record->header;
    const struct record_instruction instruction = {.length = 2, .reads = 1};
    for (uint32_t id = 1; id < BLOCKS; id++) {
        record->blocks[id] =
            (struct record_block){START + 4 * id,     id % 2, header->instruction_count,
                                  header->cell_count, LENGTH, .is_folded = id == 1,
                                  .base_ticks = 40};
        header->cell_count +=
            (file->model != MODEL_COUNT) + LENGTH * cell_row(file->model, instruction).size;
        for (int i = 0; i < LENGTH; i++)
            record->instructions[header->instruction_count++] = instruction;
        store_word(file, IN_BANK(counters) + counter_index(file->model, id) * sizeof(uint64_t),
                   RUNS);
    }
    header->block_count = BLOCKS;
}

/* Function 0 takes Python's folded cost, function 1 is in Python, and one call is still open. */
static void make_calls(const struct record_file *file) {
    struct record *record = file->record;
    for (uint32_t i = 0; i < ARCS; i++) {
        record->functions[i] =
            (struct record_function){i < 2 ? python_address(i, 0) : START + 4 * i, i / 3, 0};
        record->arcs[i] = (struct record_arc){i ? START + 4 : python_address(1, 5), i % 2, i};
        store(file, IN_BANK(arcs) + i * sizeof(struct bank_arc), &(struct bank_arc){1, {RUNS}},
              sizeof(struct bank_arc));
    }
    struct bank_frame frame = {.function = offsetof(struct record_bank, functions[2]),
                               .arc = offsetof(struct record_bank, arcs[2])};
    store(file, IN_BANK(frames[TOP_FRAME]), &frame, sizeof frame);
    store_word(file, IN_BANK(base), sizeof frame);
    record->header.function_count = record->header.arc_count = ARCS;
}

/* One route goes through two blocks and the end of a call. */
static void make_routes(const struct record_file *file) {
    struct record *record = file->record;
    record->routes[1] = (struct record_route){.block = 1};
    record->routes[2] = (struct record_route){.before = 1, .block = 2};
    record->routes[3] = (struct record_route){.before = 2, .arc = 3, .first_cost = LENGTH};
    store_word(file, IN_BANK(route_counters[ROUTES - 1]), RUNS);
    record->header.route_count = ROUTES;
}

static void make_record(struct record_file *file, enum model model) {
    int fd = memfd_create("record", 0);
    REQUIRE(ftruncate(fd, RECORD_FILE_SIZE) == 0 && record_file_open(file, fd) == 0);
    file->model = model;
    file->id = 1;
    record_file_write_header(file);
    struct record *record = file->record;
    struct record_header *header = &record->header;
    header->state = RECORD_FINISHED;
    header->module_count = header->python_function_count = 2;
    header->thread_count = header->bank_count = 1;
    strcpy(record->text + 1, "no-such-file");
    header->arguments = record->modules[1].path = record->python_functions[1].name =
        (struct record_text){1, strlen(record->text + 1)};
    record->threads[0].tid = 1;
    make_blocks(file);
    make_calls(file);
    if (model == MODEL_COUNT)
        make_routes(file);
    memcpy(record->sampling.ring, &(struct record_sample){.depth = 2},
           sizeof(struct record_sample));
    record->sampling.head = sizeof(struct record_sample) / sizeof(uint64_t) + 2;
}

/* Each store is a region, two bytes of offset, a width and up to eight bytes. */
static void damage(const struct record_file *file, const uint8_t *at, const uint8_t *end) {
    for (int i = 0; i < MOST_STORES && end - at >= 12; i++, at += 12) {
        size_t region = at[0] % LENGTH_OF(REGIONS), width = (size_t)1 << at[3] % 4;
        uint64_t offset = (uint64_t)(at[1] | at[2] << 8) % REGIONS[region].size / width * width;
        store(file, REGIONS[region].offset + offset, at + 4, width);
    }
    /* Files outside the fuzzer's folder are none of its business. */
    for (char *text = file->record->text; text < file->record->text + 32; text++)
        if (*text == '/')
            *text = '_';
    /* Tables of millions of empty entries would only make it slow. */
    for (uint32_t *count = &file->record->header.module_count;
         count <= &file->record->header.region_count; count++)
        *count %= 1024;
    file->record->header.arguments.size %= 1 << 16;
}

static void read_live(const struct record_file *file) {
    struct ring_reader reader = ring_reader_start(file);
    struct record_sample sample;
    uint64_t chain[RECORD_SAMPLE_MAX_DEPTH];
    while (ring_reader_next(&reader, &sample, chain))
        REQUIRE(sample.depth > 0 && sample.depth <= RECORD_SAMPLE_MAX_DEPTH);
    struct tally_place functions[8];
    live_bank_stack(file, 0, functions, LENGTH_OF(functions));
}

static void write_and_read(const struct profile *profile) {
    int fd = memfd_create("profile", 0);
    REQUIRE(callgrind_write(profile, NULL, fd) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    struct profile again = {0};
    struct callgrind_problem problem = {0};
    if (!callgrind_read(&again, fd, &problem) || *problem.text)
        broken(problem.text);
    profile_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!size)
        return 0;
    struct builder_options options = {.model = bytes[0] & 1 ? MODEL_SIM : MODEL_COUNT,
                                      .subtotals = true,
                                      .separate_processes = bytes[0] & 2,
                                      .separate_threads = bytes[0] & 4};
    struct record_file file;
    struct profile profile = {0};
    struct builder *builder = builder_create(&profile, options);
    make_record(&file, options.model);
    if (bytes[0] & 8)
        builder_zero(builder, &file);
    damage(&file, bytes + 1, bytes + size);
    read_live(&file);
    file.is_final = bytes[0] & 16;
    REQUIRE(builder_add(builder, &file) == 0);
    struct run_totals totals;
    builder_finish(builder, &totals);
    REQUIRE(size > 12 || !record_file_is_damaged(&file)); /* no store, so no alarm */
    write_and_read(&profile);
    builder_destroy(builder);
    profile_free(&profile);
    record_file_close(&file);
    return 0;
}
