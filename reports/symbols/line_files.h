/* The paths that the units of a line table refer to by number. */
#pragma once

#include "reports/base/string_pool.h"
#include "reports/symbols/dwarf_bytes.h"
#include "reports/symbols/elf_file.h"

/* What all units share. */
struct line_files {
    struct string_pool paths;
    struct section line_strings, strings;
};

struct line_file {
    const char *name;
    uint64_t folder;
    uint32_t path; /* 0 until it is asked for */
};

/* A unit's lists, which are decoded when they are first needed. */
struct unit_files {
    struct bytes encoded;
    uint32_t build_folder; /* in paths; before DWARF 5, only .debug_info knows it */
    uint8_t version, offset_size;
    bool is_decoded;
    ARRAY(struct line_file) folders, files;
};

/* Reads whatever else the encoded lists will need from the ELF file. */
void line_files_prepare(struct line_files *shared, struct unit_files *unit,
                        const struct elf_file *file);

/* Returns the file's path as a number in shared->paths, or 0 if the unit has no such file. */
uint32_t line_files_path(struct line_files *shared, struct unit_files *unit, uint64_t number);

void line_files_free(struct line_files *shared);
void unit_files_free(struct unit_files *unit);
