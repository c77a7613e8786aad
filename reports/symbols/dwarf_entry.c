/* Decodes abbreviations and entries; see dwarf_entry.h. Most entries describe variables and types,
 * so each abbreviation is compiled into fields that skip as much as possible at a stroke. */
#include "reports/symbols/dwarf_entry.h"

#include <dwarf.h>
#include <sys/param.h>

enum { VARIES = -1, LONGEST_ENTRY = 1 << 14 };

static int form_size(const struct dwarf_unit *unit, uint64_t form) {
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return unit->address_size;
    case DW_FORM_ref_addr:
        return unit->version == 2 ? unit->address_size : unit->offset_size;
    case DW_FORM_sec_offset:
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return unit->offset_size;
    default:
        return VARIES;
    }
}

/* The value of a string is its offset in .debug_info. */
static uint64_t take_varying(const struct dwarf_unit *unit, struct bytes *in, uint64_t form) {
    switch (form) {
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return bytes_unsigned(in);
    case DW_FORM_sdata:
        return bytes_signed(in);
    case DW_FORM_string: {
        uint64_t offset = (uint64_t)(in->at - unit->file->info.section.data);
        bytes_string(in);
        return offset;
    }
    case DW_FORM_exprloc:
    case DW_FORM_block:
        bytes_take(in, bytes_unsigned(in));
        return 0;
    case DW_FORM_block1:
    case DW_FORM_block2:
    case DW_FORM_block4:
        bytes_take(in, bytes_fixed(in, form == DW_FORM_block1   ? 1
                                       : form == DW_FORM_block2 ? 2
                                                                : 4));
        return 0;
    default:
        in->at = in->end; /* its size is unknown, so nothing after it can be read */
        return 0;
    }
}

static enum dwarf_attribute attribute_named(uint64_t name) {
    static const struct {
        uint16_t name;
        uint8_t attribute;
    } known[] = {
        {DW_AT_name, DWARF_NAME},
        {DW_AT_decl_file, DWARF_DECLARATION_FILE},
        {DW_AT_decl_line, DWARF_DECLARATION_LINE},
        {DW_AT_abstract_origin, DWARF_ORIGIN},
        {DW_AT_specification, DWARF_ORIGIN},
        {DW_AT_low_pc, DWARF_LOW_PC},
        {DW_AT_high_pc, DWARF_HIGH_PC},
        {DW_AT_ranges, DWARF_RANGES},
        {DW_AT_call_file, DWARF_CALL_FILE},
        {DW_AT_call_line, DWARF_CALL_LINE},
        {DW_AT_linkage_name, DWARF_LINKAGE_NAME},
        {DW_AT_MIPS_linkage_name, DWARF_LINKAGE_NAME},
        {DW_AT_language, DWARF_LANGUAGE},
        {DW_AT_stmt_list, DWARF_LINES},
        {DW_AT_comp_dir, DWARF_BUILD_FOLDER},
        {DW_AT_str_offsets_base, DWARF_STRING_OFFSETS_BASE},
        {DW_AT_addr_base, DWARF_ADDRESSES_BASE},
        {DW_AT_GNU_addr_base, DWARF_ADDRESSES_BASE},
        {DW_AT_rnglists_base, DWARF_RANGES_BASE},
        {DW_AT_GNU_ranges_base, DWARF_RANGES_BASE},
        {DW_AT_dwo_name, DWARF_SPLIT_NAME},
        {DW_AT_GNU_dwo_name, DWARF_SPLIT_NAME},
        {DW_AT_GNU_dwo_id, DWARF_SPLIT_ID},
    };
    for (size_t i = 0; i < LENGTH_OF(known); i++)
        if (known[i].name == name)
            return known[i].attribute;
    return DWARF_IGNORED;
}

static bool has_wanted_attributes(uint64_t tag) {
    return tag == DW_TAG_inlined_subroutine || tag == DW_TAG_subprogram ||
           tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_compile_unit || tag == DW_TAG_partial_unit ||
           tag == DW_TAG_skeleton_unit;
}

struct specification {
    uint64_t name, form, constant;
};

/* Returns false at the end of an abbreviation. */
static inline bool take_specification(struct bytes *in, struct specification *next) {
    next->name = bytes_unsigned(in);
    next->form = bytes_unsigned(in);
    next->constant = next->form == DW_FORM_implicit_const ? bytes_signed(in) : 0;
    return next->name || next->form;
}

static void compile(struct dwarf_unit *unit, struct dwarf_abbreviation *abbreviation) {
    struct bytes in = section_bytes(&unit->file->abbreviations, abbreviation->offset);
    uint64_t tag = bytes_unsigned(&in);
    abbreviation->tag = tag && tag < DW_TAG_hi_user ? (uint16_t)tag : DW_TAG_hi_user;
    abbreviation->has_children = bytes_u8(&in);
    abbreviation->first_field = (uint32_t)unit->fields.count;
    bool is_wanted = has_wanted_attributes(tag);
    uint32_t skip = 0;
    for (struct specification next; take_specification(&in, &next);) {
        enum dwarf_attribute attribute = next.name == DW_AT_sibling ? DWARF_SIBLING
                                         : is_wanted                ? attribute_named(next.name)
                                                                    : DWARF_IGNORED;
        int size = form_size(unit, next.form);
        if (attribute == DWARF_IGNORED && size != VARIES) {
            skip += (uint32_t)size;
            continue;
        }
        ARRAY_PUSH(&unit->fields, (struct dwarf_field){next.constant, skip, (uint16_t)next.form,
                                                       (uint8_t)attribute, (int8_t)size});
        skip = 0;
    }
    abbreviation->field_count = (uint32_t)unit->fields.count - abbreviation->first_field;
    abbreviation->final_skip = skip;
}

/* Lists no more of the unit's abbreviations than it must, since most units are never read beyond
 * their first entry. */
static struct dwarf_abbreviation *search_abbreviation(struct dwarf_unit *unit, uint64_t code) {
    const struct section *section = &unit->file->abbreviations;
    bool is_further = !unit->abbreviations.count || ARRAY_LAST(&unit->abbreviations).code < code;
    for (size_t i = 0; !is_further && i < unit->abbreviations.count; i++)
        if (unit->abbreviations.items[i].code == code)
            return &unit->abbreviations.items[i];
    struct bytes in = section_bytes(section, unit->next_abbreviation);
    for (uint64_t found; (found = bytes_unsigned(&in));) {
        ARRAY_PUSH(&unit->abbreviations,
                   (struct dwarf_abbreviation){.code = found,
                                               .offset = (uint64_t)(in.at - section->data)});
        bytes_unsigned(&in); /* the tag */
        bytes_u8(&in);       /* whether it has children */
        for (struct specification next; take_specification(&in, &next);)
            continue;
        unit->next_abbreviation = (uint64_t)(in.at - section->data);
        if (found == code)
            return &ARRAY_LAST(&unit->abbreviations);
    }
    ARRAY_EACH (struct dwarf_abbreviation, abbreviation, &unit->abbreviations) {
        if (abbreviation->code == code)
            return abbreviation;
    }
    return NULL;
}

/* Compilers number abbreviations in order, from 1. */
static inline const struct dwarf_abbreviation *find_abbreviation(struct dwarf_unit *unit,
                                                                 uint64_t code) {
    struct dwarf_abbreviation *found =
        code <= unit->abbreviations.count && unit->abbreviations.items[code - 1].code == code
            ? &unit->abbreviations.items[code - 1]
            : search_abbreviation(unit, code);
    if (found && !found->tag)
        compile(unit, found);
    return found;
}

struct dwarf_cursor dwarf_cursor_over(struct dwarf_unit *unit, uint64_t offset, uint64_t size) {
    size = offset >= unit->first_entry && offset < unit->end ? MIN(size, unit->end - offset) : 0;
    return (struct dwarf_cursor){unit, lazy_section_bytes(&unit->file->info, offset, size)};
}

/* The section's padding makes it safe to load eight bytes for a shorter number. */
static inline uint64_t take_fixed(struct bytes *in, unsigned size) {
    uint64_t value;
    memcpy(&value, in->at, sizeof value);
    bytes_take(in, size);
    return size < sizeof value ? value & ((UINT64_C(1) << 8 * size) - 1) : value;
}

bool dwarf_next(struct dwarf_cursor *cursor, struct dwarf_entry *entry) {
    struct dwarf_unit *unit = entry->unit = cursor->unit;
    struct bytes in = cursor->in;
    entry->tag = 0;
    entry->has_children = false;
    entry->present = 0;
    if (!bytes_left(&in))
        return false;
    entry->offset = (uint64_t)(in.at - unit->file->info.section.data);
    uint64_t code = bytes_unsigned(&in);
    const struct dwarf_abbreviation *abbreviation = code ? find_abbreviation(unit, code) : NULL;
    if (!abbreviation) {
        cursor->in.at = code ? in.end : in.at;
        return true;
    }
    entry->tag = abbreviation->tag;
    entry->has_children = abbreviation->has_children;
    for (uint32_t i = 0; i < abbreviation->field_count; i++) {
        struct dwarf_field field = unit->fields.items[abbreviation->first_field + i];
        bytes_take(&in, field.skip);
        if (field.form == DW_FORM_indirect) {
            field.form = (uint16_t)bytes_unsigned(&in);
            field.size = (int8_t)form_size(unit, field.form);
        }
        entry->values[field.attribute] =
            field.size == VARIES ? take_varying(unit, &in, field.form)
                                 : take_fixed(&in, (unsigned)field.size) + field.constant;
        entry->forms[field.attribute] = field.form;
        entry->present |= 1U << field.attribute;
    }
    bytes_take(&in, abbreviation->final_skip);
    cursor->in = in;
    return true;
}

/* Returns false if the entry does not say where its next sibling is. */
static bool jump_to_sibling(struct dwarf_cursor *cursor, const struct dwarf_entry *entry) {
    struct dwarf_place sibling = dwarf_reference(entry, DWARF_SIBLING);
    uint64_t here = (uint64_t)(cursor->in.at - cursor->unit->file->info.section.data);
    if (sibling.unit != cursor->unit || sibling.offset < here)
        return false;
    bytes_take(&cursor->in, sibling.offset - here);
    return true;
}

void dwarf_skip_children(struct dwarf_cursor *cursor, const struct dwarf_entry *entry) {
    struct dwarf_entry inner;
    size_t depth = entry->has_children && !jump_to_sibling(cursor, entry);
    while (depth && dwarf_next(cursor, &inner)) {
        depth += inner.has_children && !jump_to_sibling(cursor, &inner);
        depth -= !inner.tag;
    }
}

bool dwarf_read(struct dwarf_place place, struct dwarf_entry *entry) {
    if (!place.unit)
        return false;
    struct dwarf_cursor cursor = dwarf_cursor_over(place.unit, place.offset, LONGEST_ENTRY);
    return dwarf_next(&cursor, entry) && entry->tag;
}
