/* Maps the record and its banks; see mapping.h. Runs in the runtime, outside generated code, as a
 * process or a thread starts. */
#include "tools/sim/mapping.h"

#include "tools/sim/data/state.h"

#include <sys/mman.h>

_Static_assert(RECORD_BANK_SIZE == VM_BANK_SIZE, "a bank fills its place in a thread");

static struct record_bank *last_bank;

static void *map_part(int fd, size_t size, uint64_t offset) {
    if (fd < 0)
        return system_reserve(size, PROT_READ | PROT_WRITE);
    long start = system_map(size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    if (failed(start))
        return NULL;
    SYSCALL(madvise, start, size, MADV_DONTDUMP);
    return (void *)start;
}

bool mapping_open(struct record_mapping *mapping, int fd) {
    mapping->tables = map_part(fd, sizeof *mapping->tables, 0);
    mapping->first_bank = map_part(fd, RECORD_BANK_SIZE, RECORD_BANK_OFFSET(0));
    const struct settings *settings =
        sim.settings || !mapping->tables ? sim.settings : (void *)mapping->tables->settings;
    bool needs_data = settings && settings->data;
    mapping->data = needs_data ? map_part(fd, sizeof *mapping->data, RECORD_DATA_OFFSET) : NULL;
    if (!mapping->tables || !mapping->first_bank || (needs_data && !mapping->data))
        mapping_close(mapping);
    return mapping->tables;
}

void mapping_close(struct record_mapping *mapping) {
    if (mapping->tables)
        system_release(mapping->tables, sizeof *mapping->tables);
    if (mapping->first_bank)
        system_release(mapping->first_bank, RECORD_BANK_SIZE);
    if (mapping->data)
        system_release(mapping->data, sizeof *mapping->data);
    *mapping = (struct record_mapping){0};
}

bool mapping_adopt(struct record_mapping *mapping, struct record_bank *bank) {
    last_bank = bank;
    return system_move(mapping->tables, sizeof *sim.record, sizeof *sim.record, sim.record) &&
           (!mapping->data ||
            system_move(mapping->data, sizeof *data.record, sizeof *data.record, data.record)) &&
           system_move(mapping->first_bank, RECORD_BANK_SIZE, RECORD_BANK_SIZE, bank);
}

bool mapping_add_bank(struct record_bank *bank) {
    RUNTIME_CHECK(last_bank && (uintptr_t)bank % page_size() == 0);
    if (!sim.is_recorded)
        return !SYSCALL(mprotect, bank, RECORD_BANK_SIZE, PROT_READ | PROT_WRITE);
    /* An old size of 0 asks for a second mapping of the same file, from that page on. */
    char *overlap = (char *)bank - page_size();
    if (!system_move((char *)last_bank + RECORD_BANK_SIZE - page_size(), 0,
                     page_size() + RECORD_BANK_SIZE, overlap))
        return false;
    SYSCALL(mmap, overlap, page_size(), PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    last_bank = bank;
    return true;
}
