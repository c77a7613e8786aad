/* Reads the entries of a unit in .debug_info, and the few attributes that simprof needs.
 *
 * Entries form a tree, written parent first. A null entry ends each list of children. Whatever is
 * broken reads as null entries, zeros and empty strings. */
#pragma once

#include "reports/symbols/dwarf_file.h"

enum dwarf_attribute {
    DWARF_SIBLING,
    DWARF_NAME,
    DWARF_LINKAGE_NAME,
    DWARF_LOW_PC,
    DWARF_HIGH_PC,
    DWARF_RANGES,
    DWARF_ORIGIN, /* the entry that this one completes: its abstract origin or its specification */
    DWARF_DECLARATION_FILE,
    DWARF_DECLARATION_LINE,
    DWARF_CALL_FILE,
    DWARF_CALL_LINE,
    /* These are of a unit's first entry. */
    DWARF_LANGUAGE,
    DWARF_LINES,
    DWARF_BUILD_FOLDER,
    DWARF_STRING_OFFSETS_BASE,
    DWARF_ADDRESSES_BASE,
    DWARF_RANGES_BASE,
    DWARF_SPLIT_NAME,
    DWARF_SPLIT_ID,
    DWARF_ATTRIBUTE_COUNT,
    DWARF_IGNORED = DWARF_ATTRIBUTE_COUNT
};

/* One step of reading an entry: skip some bytes, and then read a value. */
struct dwarf_field {
    uint64_t constant; /* the value, where the abbreviation holds it */
    uint32_t skip;
    uint16_t form;
    uint8_t attribute;
    int8_t size; /* negative if it varies */
};

/* Describes the entries of one shape. It is turned into fields when the first of them is read. */
struct dwarf_abbreviation {
    uint64_t code, offset;
    uint32_t first_field, field_count, final_skip;
    uint16_t tag; /* 0 until then */
    bool has_children;
};

struct dwarf_entry {
    struct dwarf_unit *unit;
    uint64_t offset;
    uint16_t tag; /* 0 for a null entry */
    bool has_children;
    uint32_t present; /* a bit for each attribute */
    uint16_t forms[DWARF_ATTRIBUTE_COUNT + 1];
    uint64_t values[DWARF_ATTRIBUTE_COUNT + 1];
};

struct dwarf_cursor {
    struct dwarf_unit *unit;
    struct bytes in;
};

/* Starts at an offset in .debug_info, and ends after that many bytes or with the unit. */
struct dwarf_cursor dwarf_cursor_over(struct dwarf_unit *unit, uint64_t offset, uint64_t size);

static inline struct dwarf_cursor dwarf_cursor_at(struct dwarf_unit *unit, uint64_t offset) {
    return dwarf_cursor_over(unit, offset, UINT64_MAX);
}

/* Returns false at the end. Only units, functions and what may hold them have their attributes
 * read. */
bool dwarf_next(struct dwarf_cursor *cursor, struct dwarf_entry *entry);
/* Moves past the children of the entry that was just read. */
void dwarf_skip_children(struct dwarf_cursor *cursor, const struct dwarf_entry *entry);

static inline bool dwarf_has(const struct dwarf_entry *entry, enum dwarf_attribute attribute) {
    return entry->present >> attribute & 1;
}

static inline uint64_t dwarf_number(const struct dwarf_entry *entry,
                                    enum dwarf_attribute attribute) {
    return dwarf_has(entry, attribute) ? entry->values[attribute] : 0;
}

uint64_t dwarf_address(const struct dwarf_entry *entry, enum dwarf_attribute attribute);
const char *dwarf_string(const struct dwarf_entry *entry, enum dwarf_attribute attribute);

/* The place of an entry. The unit is NULL if there is none. */
struct dwarf_place {
    struct dwarf_unit *unit;
    uint64_t offset;
};

struct dwarf_place dwarf_reference(const struct dwarf_entry *entry, enum dwarf_attribute attribute);
/* Returns false if there is no entry at the place. */
bool dwarf_read(struct dwarf_place place, struct dwarf_entry *entry);

/* Appends the addresses of an entry's code, apart from what the linker has discarded. */
void dwarf_add_ranges(const struct dwarf_entry *entry, uint64_t owner, dwarf_ranges *ranges);
