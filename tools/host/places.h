/* Code named by file and offset, which is the same in every run and every process, simulated or
 * not. Files are numbers in a string pool that the runs share; 0 is all code without a file. */
#pragma once

#include "reports/base/map.h"
#include "reports/base/string_pool.h"

#include <stdbool.h>
#include <sys/types.h>

#define PLACE_VDSO "[vdso]"

struct place {
    uint32_t file;
    uint64_t offset; /* 0 in file 0 */
};

struct place_count {
    struct place place;
    uint64_t count;
};

/* A count for each place. A zeroed struct is empty. */
struct place_counts {
    ARRAY(struct place_count) all;
    struct map index;
    uint64_t total;
};

void place_counts_add(struct place_counts *counts, struct place place, uint64_t count);
uint64_t place_counts_get(const struct place_counts *counts, struct place place);
/* Puts the largest count first. */
void place_counts_sort(struct place_counts *counts);
void place_counts_free(struct place_counts *counts);

struct code_mapping {
    uint64_t start, end;
    struct place place; /* of start */
};

/* Later mappings cover earlier ones. */
typedef ARRAY(struct code_mapping) code_mappings;

/* `name` is the kernel's name for the mapping. */
void code_mappings_add(code_mappings *mappings, struct string_pool *files, const char *name,
                       uint64_t start, uint64_t end, uint64_t offset);
bool code_mappings_find(const code_mappings *mappings, uint64_t address, struct place *place);
/* Returns the place of an address in a live thread. The mappings are those that it was last seen to
 * have, and are read again if none holds the address. */
struct place code_mappings_locate(code_mappings *mappings, struct string_pool *files, pid_t thread,
                                  uint64_t address);

/* Returns whether the mapping contains an address and, if so, gives the file and offset there. */
bool code_mapping_place(const struct code_mapping *mapping, uint64_t address, struct place *place);
