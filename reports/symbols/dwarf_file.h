/* The compilation units of .debug_info, in DWARF 2 to 5, and the sections that they refer to.
 *
 * libdw inflates every debug section, needed or not, with a slow inflater, and knows no zstd before
 * version 0.189. This reader opens each unit only as far as its first entry, which says what code
 * the unit describes. dwarf_entry.h reads the rest. */
#pragma once

#include "reports/base/array.h"
#include "reports/symbols/lazy_section.h"

#define DWARF_NO_LINES UINT64_MAX

struct dwarf_unit {
    uint64_t offset, first_entry, end; /* in .debug_info */
    struct dwarf_file *file;
    uint8_t version, offset_size, address_size;
    uint16_t language;
    uint64_t lines; /* the offset of its line program, or DWARF_NO_LINES */
    const char *build_folder;
    uint64_t base_address, string_offsets_base, addresses_base, ranges_base;

    /* With -gsplit-dwarf, the program has only a skeleton of each unit, and a .dwo file the rest.
     */
    const char *split_name; /* of that file, until it has been tried */
    uint64_t split_id;
    struct dwarf_file *split_file;
    struct dwarf_unit *split, *skeleton; /* each half's other half */

    uint64_t next_abbreviation; /* the offset of the first that is not yet listed */
    ARRAY(struct dwarf_abbreviation) abbreviations;
    ARRAY(struct dwarf_field) fields;
};

struct dwarf_range {
    uint64_t start, end;
    uint64_t owner; /* means what its user wants */
};

typedef ARRAY(struct dwarf_range) dwarf_ranges;

struct dwarf_file {
    struct lazy_section info, strings;
    struct section abbreviations, line_strings, string_offsets, addresses, ranges, range_lists;
    ARRAY(struct dwarf_unit) units; /* in order of offset */
    dwarf_ranges code;              /* in order of address; the owner is a unit's index */
    struct dwarf_file *supplement;  /* what dwz has moved to a file that several objects share */
};

/* Opens the supplement that a file names, if it names one and that is of the right build. */
bool dwarf_open_supplement(struct elf_file *supplement, const struct elf_file *file);

/* Returns NULL if the file has no units. The supplement need not be open. */
struct dwarf_file *dwarf_file_read(const struct elf_file *file, const struct elf_file *supplement);
void dwarf_file_free(struct dwarf_file *dwarf);

/* Returns the unit that holds an offset in .debug_info, or NULL. The file may be NULL. */
struct dwarf_unit *dwarf_file_unit_at(const struct dwarf_file *dwarf, uint64_t offset);

/* Returns the unit that has a skeleton's entries, or the given one if there is no such unit. */
struct dwarf_unit *dwarf_unit_whole(struct dwarf_unit *unit);
