/* Lists a file's units, and finds the other files that they refer to; see dwarf_file.h. */
#include "reports/symbols/dwarf_file.h"

#include "reports/base/sort.h"
#include "reports/symbols/dwarf_entry.h"

#include <dwarf.h>
#include <limits.h>

enum { LONGEST_HEADER = 40, LONGEST_ROOT = 1 << 13 };

/* Returns false if the unit cannot be read or describes only a type. Sets its end in any case. */
static bool read_header(struct dwarf_unit *unit) {
    struct bytes in = lazy_section_bytes(&unit->file->info, unit->offset, LONGEST_HEADER);
    const uint8_t *start = in.at;
    uint64_t length = bytes_fixed(&in, 4);
    unit->offset_size = length == UINT32_MAX ? 8 : 4;
    length = length == UINT32_MAX ? bytes_fixed(&in, 8) : length;
    uint64_t body = unit->offset + (uint64_t)(in.at - start), size = unit->file->info.section.size;
    unit->end = length && length < size - body ? body + length : size;

    uint64_t version = bytes_fixed(&in, 2);
    uint8_t type = version == 5 ? bytes_u8(&in) : DW_UT_compile;
    if (version == 5)
        unit->address_size = bytes_u8(&in);
    unit->next_abbreviation = bytes_fixed(&in, unit->offset_size);
    if (version < 5)
        unit->address_size = bytes_u8(&in);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit->split_id = bytes_fixed(&in, 8);
    unit->version = (uint8_t)version;
    unit->first_entry = unit->offset + (uint64_t)(in.at - start);
    return version >= 2 && version <= 5 && type != DW_UT_type && type != DW_UT_split_type &&
           unit->address_size <= sizeof(uint64_t) && unit->first_entry < unit->end;
}

/* A split unit has no attributes for its bases, which are the sizes of the sections' headers. */
static void inherit_from_skeleton(struct dwarf_unit *unit) {
    const struct dwarf_unit *skeleton = unit->skeleton;
    unit->lines = skeleton->lines;
    unit->base_address = skeleton->base_address;
    unit->addresses_base = skeleton->addresses_base;
    unit->string_offsets_base = unit->version == 5 ? 2 * unit->offset_size : 0;
    unit->ranges_base = unit->version == 5 ? 2U * unit->offset_size + 4 : skeleton->ranges_base;
}

static void read_root(struct dwarf_unit *unit, uint64_t index) {
    struct dwarf_cursor cursor = dwarf_cursor_over(unit, unit->first_entry, LONGEST_ROOT);
    struct dwarf_entry root;
    dwarf_next(&cursor, &root);
    unit->language = (uint16_t)dwarf_number(&root, DWARF_LANGUAGE);
    if (dwarf_has(&root, DWARF_SPLIT_ID))
        unit->split_id = dwarf_number(&root, DWARF_SPLIT_ID);
    if (unit->skeleton) {
        inherit_from_skeleton(unit);
        return;
    }
    unit->lines = dwarf_has(&root, DWARF_LINES) ? dwarf_number(&root, DWARF_LINES) : DWARF_NO_LINES;
    unit->string_offsets_base = dwarf_number(&root, DWARF_STRING_OFFSETS_BASE);
    unit->addresses_base = dwarf_number(&root, DWARF_ADDRESSES_BASE);
    unit->ranges_base = dwarf_number(&root, DWARF_RANGES_BASE);
    unit->base_address = dwarf_address(&root, DWARF_LOW_PC);
    unit->build_folder = dwarf_string(&root, DWARF_BUILD_FOLDER);
    unit->split_name = dwarf_string(&root, DWARF_SPLIT_NAME);
    dwarf_add_ranges(&root, index, &unit->file->code);
}

static void read_sections(struct dwarf_file *dwarf, const struct elf_file *file, bool is_split) {
#define NAMED(name) (is_split ? name ".dwo" : name)
    lazy_section_open(&dwarf->info, file, NAMED(".debug_info"));
    lazy_section_open(&dwarf->strings, file, NAMED(".debug_str"));
    dwarf->abbreviations = elf_file_read_named(file, NAMED(".debug_abbrev"));
    dwarf->string_offsets = elf_file_read_named(file, NAMED(".debug_str_offsets"));
    dwarf->range_lists = elf_file_read_named(file, NAMED(".debug_rnglists"));
#undef NAMED
    dwarf->line_strings = elf_file_read_named(file, ".debug_line_str");
    dwarf->addresses = elf_file_read_named(file, ".debug_addr");
    dwarf->ranges = elf_file_read_named(file, ".debug_ranges");
}

/* The skeleton is given for a .dwo file. */
static struct dwarf_file *read_file(const struct elf_file *file, struct dwarf_file *supplement,
                                    struct dwarf_unit *skeleton) {
    struct dwarf_file *dwarf = memory_allocate(1, sizeof *dwarf);
    dwarf->supplement = supplement;
    read_sections(dwarf, file, skeleton);
    for (uint64_t offset = 0; offset < dwarf->info.section.size;) {
        struct dwarf_unit unit = {.offset = offset, .file = dwarf, .skeleton = skeleton};
        if (read_header(&unit)) {
            read_root(&unit, dwarf->units.count);
            ARRAY_PUSH(&dwarf->units, unit);
        }
        offset = unit.end;
    }
    ARRAY_SORT_BY_KEY(&dwarf->code);
    return dwarf;
}

struct dwarf_file *dwarf_file_read(const struct elf_file *file, const struct elf_file *supplement) {
    if (!elf_file_find(file, ".debug_info"))
        return NULL;
    return read_file(file, supplement->elf ? read_file(supplement, NULL, NULL) : NULL, NULL);
}

static void free_file(struct dwarf_file *dwarf) {
    if (!dwarf)
        return;
    ARRAY_EACH (struct dwarf_unit, unit, &dwarf->units) {
        ARRAY_FREE(&unit->abbreviations);
        ARRAY_FREE(&unit->fields);
    }
    ARRAY_FREE(&dwarf->units);
    ARRAY_FREE(&dwarf->code);
    lazy_section_close(&dwarf->info);
    lazy_section_close(&dwarf->strings);
    struct section *whole[] = {&dwarf->abbreviations, &dwarf->line_strings, &dwarf->string_offsets,
                               &dwarf->addresses,     &dwarf->ranges,       &dwarf->range_lists};
    for (size_t i = 0; i < LENGTH_OF(whole); i++)
        free(whole[i]->data);
    free(dwarf);
}

void dwarf_file_free(struct dwarf_file *dwarf) {
    if (!dwarf)
        return;
    ARRAY_EACH (struct dwarf_unit, unit, &dwarf->units) {
        free_file(unit->split_file);
    }
    free_file(dwarf->supplement);
    free_file(dwarf);
}

struct dwarf_unit *dwarf_file_unit_at(const struct dwarf_file *dwarf, uint64_t offset) {
    size_t rank = dwarf ? ARRAY_RANK(&dwarf->units, offset) : 0;
    return rank && offset < dwarf->units.items[rank - 1].end ? &dwarf->units.items[rank - 1] : NULL;
}

/* A relative name starts from the folder. */
static bool open_in_folder(struct elf_file *file, const char *folder, const char *name) {
    char *path =
        *name == '/' || !*folder ? memory_copy_string(name) : memory_format("%s/%s", folder, name);
    int error = elf_file_open(file, path);
    free(path);
    return !error;
}

struct dwarf_unit *dwarf_unit_whole(struct dwarf_unit *unit) {
    struct elf_file file;
    if (unit->split_name && *unit->split_name &&
        open_in_folder(&file, unit->build_folder, unit->split_name)) {
        unit->split_file = read_file(&file, NULL, unit);
        ARRAY_EACH (struct dwarf_unit, split, &unit->split_file->units) {
            if (split->split_id == unit->split_id)
                unit->split = split;
        }
        elf_file_close(&file);
    }
    unit->split_name = NULL;
    return unit->split ? unit->split : unit;
}

static bool open_beside(struct elf_file *other, const struct elf_file *file, const char *name) {
    char link[32], path[PATH_MAX];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", file->fd);
    char *slash = realpath(link, path) ? strrchr(path, '/') : NULL;
    *(slash ? slash : path) = 0;
    return open_in_folder(other, path, name);
}

/* The link holds a path, and then the supplement's build ID. */
bool dwarf_open_supplement(struct elf_file *supplement, const struct elf_file *file) {
    *supplement = (struct elf_file){0};
    struct section link = elf_file_read_named(file, ".gnu_debugaltlink");
    struct bytes in = section_bytes(&link, 0);
    const char *name = bytes_string(&in);
    if (bytes_left(&in) && bytes_left(&in) <= SYMBOLS_MAX_BUILD_ID) {
        struct symbols_identity identity = {.build_id_size = (uint32_t)bytes_left(&in)};
        memcpy(identity.build_id, in.at, identity.build_id_size);
        char hex[2 * SYMBOLS_MAX_BUILD_ID + 1];
        symbols_format_build_id(hex, identity.build_id, identity.build_id_size);
        if (open_beside(supplement, file, name) && !elf_file_matches(supplement, &identity))
            elf_file_close(supplement);
        if (!supplement->elf)
            elf_file_open_by_build_id(supplement, hex);
    }
    free(link.data);
    return supplement->elf;
}
