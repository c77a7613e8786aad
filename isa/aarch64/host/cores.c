/* Reads /sys/devices/system/cpu; see cores.h. */
#include "isa/aarch64/host/cores.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_SIZE = 64, MOST_CACHES = 8 };

/* The line is empty if there is no such file. */
static const char *read_line(int core, const char *name, char line[LINE_SIZE]) {
    char path[128];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/%s", core, name);
    FILE *in = fopen(path, "re");
    if (!in || !fgets(line, LINE_SIZE, in))
        *line = 0;
    if (in)
        fclose(in);
    return line;
}

static uint64_t read_number(int core, const char *name) {
    char line[LINE_SIZE];
    return strtoull(read_line(core, name, line), NULL, 0);
}

/* Capacities are scaled so that the biggest core's is full. Little cores come first or last. */
bool identity_cores_differ(void) {
    enum { FULL_CAPACITY = 1024 };
    uint64_t first = read_number(0, "cpu_capacity");
    uint64_t last = read_number((int)sysconf(_SC_NPROCESSORS_CONF) - 1, "cpu_capacity");
    return (first && first < FULL_CAPACITY) || (last && last < FULL_CAPACITY);
}

/* That is the first of the most powerful. */
int identity_first_core(const cpu_set_t *allowed) {
    bool differ = identity_cores_differ();
    int biggest = -1;
    uint64_t most = 0;
    for (int core = 0; core < CPU_SETSIZE && (differ || biggest < 0); core++) {
        uint64_t capacity = CPU_ISSET(core, allowed) ? 1 + read_number(core, "cpu_capacity") : 0;
        if (capacity > most) {
            most = capacity;
            biggest = core;
        }
    }
    return biggest < 0 ? 0 : biggest;
}

uint32_t cores_main_id(int core) {
    return (uint32_t)read_number(core, "regs/identification/midr_el1");
}

static const char *cache_line(int core, unsigned index, const char *field, char line[LINE_SIZE]) {
    char name[LINE_SIZE];
    snprintf(name, sizeof name, "cache/index%u/%s", index, field);
    return read_line(core, name, line);
}

static uint32_t cache_number(int core, unsigned index, const char *field) {
    char line[LINE_SIZE];
    return (uint32_t)strtoul(cache_line(core, index, field, line), NULL, 10);
}

void cores_read_caches(int core, struct cache_shape caches[CACHE_COUNT]) {
    memset(caches, 0, CACHE_COUNT * sizeof *caches);
    uint32_t level;
    for (unsigned index = 0; index < MOST_CACHES && (level = cache_number(core, index, "level"));
         index++) {
        char type[LINE_SIZE];
        bool is_for_code = *cache_line(core, index, "type", type) == 'I';
        uint32_t kibibytes = cache_number(core, index, "size");
        uint32_t ways = cache_number(core, index, "ways_of_associativity");
        if (level <= 3 && ways)
            caches[level > 1 ? level : is_for_code] = (struct cache_shape){kibibytes << 10, ways};
    }
}
