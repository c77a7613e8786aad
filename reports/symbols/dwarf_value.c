/* Turns the values of attributes into strings, addresses, references and ranges, which mostly means
 * looking them up in other sections; see dwarf_entry.h. */
#include "reports/symbols/dwarf_entry.h"

#include <dwarf.h>

static uint64_t table_item(const struct section *section, uint64_t base, uint64_t index,
                           size_t size) {
    struct bytes in = section_bytes(section, base + index * size);
    return bytes_fixed(&in, size);
}

/* The addresses of a split unit stay in the program, where the linker can relocate them. */
static const struct dwarf_file *linked_file(const struct dwarf_unit *unit) {
    return unit->skeleton ? unit->skeleton->file : unit->file;
}

static uint64_t indexed_address(const struct dwarf_unit *unit, uint64_t index) {
    return table_item(&linked_file(unit)->addresses, unit->addresses_base, index,
                      unit->address_size);
}

static bool is_address_index(uint64_t form) {
    return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

uint64_t dwarf_address(const struct dwarf_entry *entry, enum dwarf_attribute attribute) {
    uint64_t value = dwarf_number(entry, attribute);
    return dwarf_has(entry, attribute) && is_address_index(entry->forms[attribute])
               ? indexed_address(entry->unit, value)
               : value;
}

const char *dwarf_string(const struct dwarf_entry *entry, enum dwarf_attribute attribute) {
    const struct dwarf_unit *unit = entry->unit;
    struct dwarf_file *file = unit->file;
    uint64_t value = dwarf_number(entry, attribute);
    switch (dwarf_has(entry, attribute) ? entry->forms[attribute] : 0) {
    case DW_FORM_string:
        return lazy_section_string(&file->info, value);
    case DW_FORM_strp:
        return lazy_section_string(&file->strings, value);
    case DW_FORM_line_strp:
        return (const char *)section_bytes(&file->line_strings, value).at;
    case DW_FORM_GNU_strp_alt:
        return file->supplement ? lazy_section_string(&file->supplement->strings, value) : "";
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        return lazy_section_string(
            &file->strings,
            table_item(&file->string_offsets, unit->string_offsets_base, value, unit->offset_size));
    default:
        return "";
    }
}

struct dwarf_place dwarf_reference(const struct dwarf_entry *entry,
                                   enum dwarf_attribute attribute) {
    struct dwarf_unit *unit = entry->unit;
    uint64_t value = dwarf_number(entry, attribute);
    switch (dwarf_has(entry, attribute) ? entry->forms[attribute] : 0) {
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata:
        return (struct dwarf_place){unit, unit->offset + value};
    case DW_FORM_ref_addr:
        return (struct dwarf_place){dwarf_file_unit_at(unit->file, value), value};
    case DW_FORM_GNU_ref_alt:
        return (struct dwarf_place){dwarf_file_unit_at(unit->file->supplement, value), value};
    default:
        return (struct dwarf_place){0};
    }
}

/* Linkers move code that they discard to address 0, or to 1 where 0 would end a list. */
static void add_range(dwarf_ranges *ranges, uint64_t start, uint64_t end, uint64_t owner) {
    if (start > 1 && start < end)
        ARRAY_PUSH(ranges, (struct dwarf_range){start, end, owner});
}

static void add_version4_list(const struct dwarf_unit *unit, uint64_t offset, uint64_t owner,
                              dwarf_ranges *ranges) {
    offset += unit->skeleton ? unit->ranges_base : 0;
    struct bytes in = section_bytes(&linked_file(unit)->ranges, offset);
    for (uint64_t base = unit->base_address;;) {
        uint64_t start = bytes_fixed(&in, unit->address_size);
        uint64_t end = bytes_fixed(&in, unit->address_size);
        if (!start && !end)
            return;
        if (start == UINT64_MAX)
            base = end;
        else
            add_range(ranges, base + start, base + end, owner);
    }
}

static uint64_t take_address(const struct dwarf_unit *unit, struct bytes *in, bool is_index) {
    return is_index ? indexed_address(unit, bytes_unsigned(in))
                    : bytes_fixed(in, unit->address_size);
}

static void add_version5_list(const struct dwarf_unit *unit, uint64_t offset, uint64_t owner,
                              dwarf_ranges *ranges) {
    struct bytes in = section_bytes(&unit->file->range_lists, offset);
    for (uint64_t base = unit->base_address, start;;) {
        uint8_t kind = bytes_u8(&in);
        switch (kind) {
        case DW_RLE_base_addressx:
        case DW_RLE_base_address:
            base = take_address(unit, &in, kind == DW_RLE_base_addressx);
            break;
        case DW_RLE_offset_pair:
            start = base + bytes_unsigned(&in);
            add_range(ranges, start, base + bytes_unsigned(&in), owner);
            break;
        case DW_RLE_startx_endx:
        case DW_RLE_start_end:
            start = take_address(unit, &in, kind == DW_RLE_startx_endx);
            add_range(ranges, start, take_address(unit, &in, kind == DW_RLE_startx_endx), owner);
            break;
        case DW_RLE_startx_length:
        case DW_RLE_start_length:
            start = take_address(unit, &in, kind == DW_RLE_startx_length);
            add_range(ranges, start, start + bytes_unsigned(&in), owner);
            break;
        default:
            return;
        }
    }
}

void dwarf_add_ranges(const struct dwarf_entry *entry, uint64_t owner, dwarf_ranges *ranges) {
    const struct dwarf_unit *unit = entry->unit;
    if (dwarf_has(entry, DWARF_RANGES)) {
        uint64_t offset = entry->values[DWARF_RANGES];
        if (entry->forms[DWARF_RANGES] == DW_FORM_rnglistx)
            offset = unit->ranges_base + table_item(&unit->file->range_lists, unit->ranges_base,
                                                    offset, unit->offset_size);
        (unit->version < 5 ? add_version4_list : add_version5_list)(unit, offset, owner, ranges);
    } else if (dwarf_has(entry, DWARF_HIGH_PC)) {
        uint16_t form = entry->forms[DWARF_HIGH_PC];
        uint64_t start = dwarf_address(entry, DWARF_LOW_PC);
        bool is_length = form != DW_FORM_addr && !is_address_index(form);
        add_range(ranges, start, dwarf_address(entry, DWARF_HIGH_PC) + (is_length ? start : 0),
                  owner);
    }
}
