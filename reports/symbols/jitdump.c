/* Reads the names in a jitdump file; see reports/jitdump_format.h. The file of a process that was
 * killed may end in the middle of a record. */
#include "reports/base/map.h"
#include "reports/jitdump_format.h"
#include "reports/symbols/jit_names.h"

#include <sys/param.h>

/* As much of a record as can matter. */
union record_start {
    struct jitdump_record record;
    struct jitdump_load load;
    struct jitdump_move move;
    char bytes[sizeof(struct jitdump_load) + LONGEST_MANGLED_NAME];
};

/* Returns how many of its bytes were read, or 0 if there is no further record. */
static size_t read_record(FILE *in, union record_start *start) {
    size_t head = sizeof start->record;
    if (fread(start, head, 1, in) != 1 || start->record.size < head)
        return 0;
    size_t size = MIN(start->record.size, sizeof *start);
    if (fread(start->bytes + head, 1, size - head, in) != size - head)
        return 0;
    bool is_past =
        size == start->record.size || !fseeko(in, (off_t)(start->record.size - size), SEEK_CUR);
    return is_past ? size : 0;
}

void jitdump_read(struct symbol_table *table, FILE *in, struct string_pool *names) {
    struct jitdump_header header;
    if (fread(&header, sizeof header, 1, in) != 1 || header.magic != JITDUMP_MAGIC ||
        header.size < sizeof header || fseeko(in, header.size, SEEK_SET))
        return;
    struct map names_by_number = {0};
    union record_start start;
    for (size_t size; (size = read_record(in, &start));) {
        if (start.record.kind == JITDUMP_LOAD && size > sizeof start.load) {
            uint32_t name = string_pool_add_bytes(names, start.bytes + sizeof start.load,
                                                  size - sizeof start.load);
            map_set(&names_by_number, start.load.number, 0, name);
            jit_names_add(table, start.load.address, start.load.code_size,
                          string_pool_text(names, name));
        } else if (start.record.kind == JITDUMP_MOVE && size >= sizeof start.move) {
            uint32_t name = map_get(&names_by_number, start.move.number, 0);
            if (name != MAP_ABSENT)
                jit_names_add(table, start.move.address, start.move.code_size,
                              string_pool_text(names, name));
        }
    }
    map_free(&names_by_number);
}
