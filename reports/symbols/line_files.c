/* Decodes the folder and file lists in a line program's header; see line_files.h. */
#include "reports/symbols/line_files.h"

#include <dwarf.h>

/* The format of a DWARF 5 list: pairs of what a field means and how it is encoded. */
static struct bytes take_format(struct bytes *in) {
    unsigned count = bytes_u8(in);
    const uint8_t *start = in->at;
    for (unsigned i = 0; i < 2 * count; i++)
        bytes_unsigned(in);
    return (struct bytes){start, in->at};
}

void line_files_prepare(struct line_files *shared, struct unit_files *unit,
                        const struct elf_file *file) {
    if (unit->version < 5)
        return;
    struct bytes in = unit->encoded;
    for (struct bytes format = take_format(&in); bytes_left(&format);) {
        bytes_unsigned(&format);
        uint64_t form = bytes_unsigned(&format);
        struct section *wanted = form == DW_FORM_strp ? &shared->strings : &shared->line_strings;
        if (wanted->data)
            continue;
        *wanted =
            elf_file_read_named(file, form == DW_FORM_strp ? ".debug_str" : ".debug_line_str");
        if (!wanted->data)
            wanted->data = memory_allocate(SECTION_PADDING, 1); /* so as to try only once */
    }
}

static const char *string_at(const struct section *section, uint64_t offset) {
    return offset < section->size ? (const char *)section->data + offset : "";
}

struct field {
    const char *text;
    uint64_t number;
};

static struct field take_field(const struct line_files *shared, const struct unit_files *unit,
                               struct bytes *in, uint64_t form) {
    switch (form) {
    case DW_FORM_string:
        return (struct field){bytes_string(in), 0};
    case DW_FORM_line_strp:
        return (struct field){string_at(&shared->line_strings, bytes_fixed(in, unit->offset_size)),
                              0};
    case DW_FORM_strp:
        return (struct field){string_at(&shared->strings, bytes_fixed(in, unit->offset_size)), 0};
    case DW_FORM_udata:
        return (struct field){"", bytes_unsigned(in)};
    case DW_FORM_data1:
        return (struct field){"", bytes_fixed(in, 1)};
    case DW_FORM_data2:
        return (struct field){"", bytes_fixed(in, 2)};
    case DW_FORM_data4:
        return (struct field){"", bytes_fixed(in, 4)};
    case DW_FORM_data8:
        return (struct field){"", bytes_fixed(in, 8)};
    case DW_FORM_data16:
        bytes_take(in, 16);
        break;
    case DW_FORM_block:
        bytes_take(in, bytes_unsigned(in));
        break;
    default:
        in->at = in->end; /* its size is unknown, so nothing after it can be read */
    }
    return (struct field){"", 0};
}

static struct line_file take_entry(const struct line_files *shared, const struct unit_files *unit,
                                   struct bytes *in, struct bytes format) {
    struct line_file entry = {.name = ""};
    while (bytes_left(&format)) {
        uint64_t meaning = bytes_unsigned(&format);
        struct field field = take_field(shared, unit, in, bytes_unsigned(&format));
        if (meaning == DW_LNCT_path)
            entry.name = field.text;
        else if (meaning == DW_LNCT_directory_index)
            entry.folder = field.number;
    }
    return entry;
}

static void decode_version5(const struct line_files *shared, struct unit_files *unit) {
    struct bytes in = unit->encoded;
    for (int list = 0; list < 2; list++) {
        struct bytes format = take_format(&in);
        for (uint64_t n = bytes_unsigned(&in); n && bytes_left(&in) && bytes_left(&format); n--)
            ARRAY_PUSH(list ? &unit->files : &unit->folders, take_entry(shared, unit, &in, format));
    }
}

/* These lists count from 1. Folder 0 is the build folder, as in DWARF 5. */
static void decode_version4(const struct line_files *shared, struct unit_files *unit) {
    const char *name = string_pool_text(&shared->paths, unit->build_folder);
    struct bytes in = unit->encoded;
    do
        ARRAY_PUSH(&unit->folders, (struct line_file){.name = name});
    while (*(name = bytes_string(&in)));
    ARRAY_PUSH(&unit->files, (struct line_file){.name = ""});
    while (*(name = bytes_string(&in))) {
        ARRAY_PUSH(&unit->files, (struct line_file){.name = name, .folder = bytes_unsigned(&in)});
        bytes_unsigned(&in); /* time */
        bytes_unsigned(&in); /* size */
    }
}

/* Drops "." and empty components. An absolute path keeps "..", which may follow a symbolic link.
 * Relative paths come from distributions, where it would give one header many names. */
static void tidy_path(char *path) {
    bool is_absolute = *path == '/';
    char *root = path + is_absolute, *out = root;
    size_t depth = 0;
    for (const char *in = root; *in; in += *in == '/') {
        size_t length = strcspn(in, "/");
        bool is_parent = length == 2 && !memcmp(in, "..", 2);
        if (is_parent && depth && !is_absolute) {
            char *slash = memrchr(root, '/', (size_t)(out - root));
            out = slash ? slash : root;
            depth--;
        } else if (length > 1 || (length && *in != '.')) {
            if (out > root)
                *out++ = '/';
            memmove(out, in, length);
            out += length;
            depth += !is_parent;
        }
        in += length;
    }
    *out = 0;
}

static uint32_t join_path(struct line_files *shared, const struct unit_files *unit,
                          const struct line_file *file) {
    const char *parts[3] = {"", "", file->name};
    if (*file->name != '/' && file->folder < unit->folders.count) {
        parts[1] = unit->folders.items[file->folder].name;
        if (*parts[1] != '/' && file->folder)
            parts[0] = unit->folders.items[0].name;
    }
    char *path = memory_allocate(strlen(parts[0]) + strlen(parts[1]) + strlen(parts[2]) + 3, 1);
    char *end = path;
    for (int i = 0; i < 3; i++) {
        if (end > path)
            *end++ = '/';
        end = stpcpy(end, parts[i]);
    }
    tidy_path(path);
    uint32_t number = string_pool_add(&shared->paths, path);
    free(path);
    return number;
}

uint32_t line_files_path(struct line_files *shared, struct unit_files *unit, uint64_t number) {
    if (!unit->is_decoded) {
        unit->is_decoded = true;
        (unit->version < 5 ? decode_version4 : decode_version5)(shared, unit);
    }
    if (number >= unit->files.count)
        return 0;
    struct line_file *file = &unit->files.items[number];
    if (!file->path && *file->name)
        file->path = join_path(shared, unit, file);
    return file->path;
}

void line_files_free(struct line_files *shared) {
    string_pool_free(&shared->paths);
    free(shared->line_strings.data);
    free(shared->strings.data);
}

void unit_files_free(struct unit_files *unit) {
    ARRAY_FREE(&unit->folders);
    ARRAY_FREE(&unit->files);
}
