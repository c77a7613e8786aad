/* Reads /tmp/perf-PID.map, in which a JIT names its code: "START SIZE NAME" on each line, in hex.
 */
#include "reports/base/sort.h"
#include "reports/symbols/symbol_table.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Anyone can write to /tmp, and a map outlives its process, whose ID may be used again. So the
 * file's owner and age are checked. */
static FILE *open_map(int pid, int64_t not_before) {
    char path[64];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    struct stat status;
    bool is_usable = !fstat(fd, &status) && S_ISREG(status.st_mode) &&
                     status.st_mtime >= not_before &&
                     (status.st_uid == geteuid() || !status.st_uid || !geteuid());
    FILE *in = is_usable ? fdopen(fd, "r") : NULL;
    if (!in)
        close(fd);
    return in;
}

static bool parse_line(char *line, struct range *range) {
    char *size, *name;
    range->entry = range->start = strtoull(line, &size, 16);
    range->end = range->start + strtoull(size, &name, 16);
    if (size == line || name == size || (*name != ' ' && *name != '\t'))
        return false;
    name += strspn(name, " \t");
    name[strcspn(name, "\r\n")] = 0;
    range->name = name;
    return *name && range->start < range->end;
}

/* A JIT compiler reuses memory, so where entries overlap, the later one wins. */
static void drop_replaced(struct symbol_table *table) {
    struct range *ranges = table->ranges.items;
    size_t kept = 0;
    for (size_t i = 0; i < table->ranges.count; i++) {
        if (kept && ranges[kept - 1].end > ranges[i].start) {
            if (ranges[kept - 1].group > ranges[i].group)
                continue;
            kept--;
        }
        ranges[kept++] = ranges[i];
    }
    table->ranges.count = kept;
}

void symbol_table_read_perf_map(struct symbol_table *table, int pid, int64_t not_before,
                                struct string_pool *names) {
    FILE *in = open_map(pid, not_before);
    if (!in)
        return;
    char *line = NULL;
    size_t capacity = 0;
    for (uint32_t number = 0; getline(&line, &capacity, in) > 0; number++) {
        struct range range = {.group = number, .is_demangled = true};
        if (!parse_line(line, &range))
            continue;
        range.name = string_pool_text(names, string_pool_add(names, range.name));
        ARRAY_PUSH(&table->ranges, range);
    }
    free(line);
    (void)fclose(in);
    ARRAY_SORT_BY_KEY(&table->ranges);
    drop_replaced(table);
}
