/* A step of the build, which writes the table of common shapes (see shape_table.h).
 *
 * Asking Zydis for shapes would be a quarter of the cost of a small process. Such a process runs
 * little but the dynamic linker and the C library, so this program takes the shapes from the ones
 * that it has loaded itself. The table only saves time: another library needs a few more shapes
 * worked out while it runs. */
#include "isa/x86_64/decode/key_length.h"
#include "isa/x86_64/decode/shape_table.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

const struct common_shapes common_shapes; /* our own decoder starts with none */

static struct candidate {
    const struct shape *shape;
    const uint8_t *example;
    double frequency; /* summed over the libraries, so that a small one counts as much */
} candidates[MAX_SHAPES];

static uint64_t no_number(void) {
    return 0;
}

/* Turns on each setting that changes a shape, so that depends_on_run can tell which those are. */
static void turn_settings_on(void) {
    static const struct isa_identity pinned = {.answer_count = 1, .state_mask = 1};
    isa_set_identity(&pinned);
    isa_replace_sources((struct isa_sources){.time_stamp = no_number, .random = no_number});
}

static bool depends_on_run(const struct shape *shape) {
    return shape->properties & SHAPE_CLIPS_STATE ||
           (shape->traits.ending == ISA_END_EMULATED && shape->detail >= EMULATE_SOURCE);
}

static void sweep(const uint8_t *code, size_t size) {
    enum { READ_AHEAD = 16 };
    for (size_t at = 0; at + READ_AHEAD <= size && !isa_decoder_full();) {
        const struct shape *shape;
        if (shape_find(&shape, code + at, MAX_INSTRUCTION_LENGTH) != ISA_DECODED) {
            at++;
            continue;
        }
        if (!depends_on_run(shape) && shape->key_length == key_length_of(code + at)) {
            /* The decoder keeps its shapes in one array, so no two get the same place. */
            struct candidate *candidate =
                &candidates[(uintptr_t)shape / sizeof *shape % MAX_SHAPES];
            *candidate = (struct candidate){shape, code + at, candidate->frequency + 1.0 / size};
        }
        at += shape->traits.length;
    }
}

/* The vDSO is left out, so that the build does not depend on the kernel. */
static int sweep_library(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    for (int i = 0; library->dlpi_addr != getauxval(AT_SYSINFO_EHDR) && i < library->dlpi_phnum;
         i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            sweep((const uint8_t *)(library->dlpi_addr + segment->p_vaddr), segment->p_filesz);
    }
    return 0;
}

static int more_frequent_first(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    if (a->frequency != b->frequency)
        return a->frequency > b->frequency ? -1 : 1;
    return a->shape < b->shape ? -1 : a->shape > b->shape;
}

int main(int count, char **arguments) {
    static struct common_shapes table;
    if (count != 2) {
        fputs("usage: make_common_shapes OUTPUT\n", stderr);
        return 2;
    }
    turn_settings_on();
    dl_iterate_phdr(sweep_library, NULL);
    qsort(candidates, MAX_SHAPES, sizeof *candidates, more_frequent_first);
    for (uint32_t i = 0; i < COMMON_SHAPES && candidates[i].shape; i++) {
        table.shapes[i] = *candidates[i].shape;
        timing_describe_shape(&table.timings[i], candidates[i].example,
                              table.shapes[i].traits.length);
        shape_table_add(table.entries, COMMON_BITS, table.shapes, i);
    }
    FILE *file = fopen(arguments[1], "wb");
    if (!file || fwrite(&table, sizeof table, 1, file) != 1 || fclose(file) != 0) {
        perror(arguments[1]);
        return 1;
    }
    return 0;
}
