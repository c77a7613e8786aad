/* Reads /tmp/perf-PID.map, in which a JIT names its code: "START SIZE NAME" on each line, in hex.
 */
#include "reports/symbols/jit_names.h"

#include <string.h>

static void add_line(struct symbol_table *table, char *line, struct string_pool *names) {
    char *after_start, *name;
    uint64_t start = strtoull(line, &after_start, 16), size = strtoull(after_start, &name, 16);
    if (after_start == line || name == after_start || (*name != ' ' && *name != '\t'))
        return;
    name += strspn(name, " \t");
    uint32_t kept = string_pool_add_bytes(names, name, strcspn(name, "\r\n"));
    jit_names_add(table, start, size, string_pool_text(names, kept));
}

void perf_map_read(struct symbol_table *table, FILE *in, struct string_pool *names) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, in) > 0)
        add_line(table, line, names);
    free(line);
}
