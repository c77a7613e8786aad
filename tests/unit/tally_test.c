/* The sweep over made-up blocks that overlap in every way, against a sum for each address. */
#include "reports/record/record_bank.h"
#include "reports/record/tally.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MODULES = 3, SPAN = 200000, START = 0x400000, LONGEST_INSTRUCTION = 6 };

static struct executed { uint64_t instructions, reads; } expected[MODULES][SPAN + 256];

static struct tally_place last;

static void check(void *context, uint32_t module, const struct tally_instruction *instructions,
                  size_t count) {
    (void)context;
    for (const struct tally_instruction *at = instructions; at < instructions + count; at++) {
        assert_true(module > last.module || (module == last.module && at->address > last.address));
        last = (struct tally_place){module, at->address};
        struct executed *wanted = &expected[module][at->address - START];
        assert_int_not_equal(wanted->instructions, 0);
        assert_int_equal(at->costs[EVENT_IR], wanted->instructions);
        assert_int_equal(at->costs[EVENT_DR], wanted->reads);
        *wanted = (struct executed){0};
    }
}

/* Returns the instructions that it ran. */
static uint64_t add_block(const struct record_file *file) {
    struct record *record = file->record;
    uint32_t id = record->header.block_count++, offset = (uint32_t)random() % SPAN;
    struct record_block block = {.address = START + offset,
                                 .module = (uint32_t)random() % MODULES,
                                 .first_instruction = record->header.instruction_count,
                                 .instruction_count = 1 + random() % 30};
    uint64_t count = (uint64_t)random() % 4;
    record->blocks[id] = block;
    for (unsigned i = 0; i < block.instruction_count; i++) {
        struct record_instruction instruction = {.length = 1 + random() % LONGEST_INSTRUCTION,
                                                 .reads = random() % 3};
        record->instructions[record->header.instruction_count++] = instruction;
        expected[block.module][offset].instructions += count;
        expected[block.module][offset].reads += count * instruction.reads;
        offset += instruction.length;
    }
    off_t counter = (off_t)(RECORD_BANK_OFFSET(0) + offsetof(struct record_bank, counters) +
                            counter_index(MODEL_COUNT, id) * sizeof count);
    assert_int_equal(pwrite(file->fd, &count, sizeof count, counter), sizeof count);
    return count * block.instruction_count;
}

static void each_instruction_comes_once_and_in_order(void **state) {
    (void)state;
    srandom(1);
    static const size_t block_counts[] = {1, 3000, 30000}; /* the last are sorted on a thread */
    for (size_t round = 0; round < sizeof block_counts / sizeof *block_counts; round++) {
        int fd = memfd_create("record", 0);
        assert_int_equal(ftruncate(fd, RECORD_FILE_SIZE), 0);
        struct record_file file;
        assert_int_equal(record_file_open(&file, fd), 0);
        file.record->header = (struct record_header){
            .model = MODEL_COUNT, .module_count = MODULES, .block_count = 1, .bank_count = 1};
        file.record->modules[1].start = START;
        uint64_t instructions = 0, totals[EVENT_COUNT];
        for (size_t i = 0; i < block_counts[round]; i++)
            instructions += add_block(&file);
        last = (struct tally_place){0};
        struct tally_visitor visitor = {.instructions = check, .totals = totals};
        assert_int_equal(tally_visit(&file, TALLY_ALL_BANKS, &visitor), 0);
        assert_int_equal(totals[EVENT_IR], instructions);
        for (size_t module = 0; module < MODULES; module++)
            for (size_t offset = 0; offset < sizeof *expected / sizeof **expected; offset++)
                assert_int_equal(expected[module][offset].instructions, 0);
        record_file_close(&file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_instruction_comes_once_and_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
