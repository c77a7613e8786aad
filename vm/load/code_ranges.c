#include "vm/load/code_ranges.h"

#include "vm/code/cache.h"
#include "vm/code/indirect.h"
#include "vm/tool.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { MAX_REGIONS = 1 << 20 }; /* sixteen times the kernel's usual limit on mappings */

static struct region regions[MAX_REGIONS]; /* sorted */
static size_t count;

bool regions_were_patched;
volatile bool regions_may_change;

/* The first region that ends after the address. */
static size_t first_after(uint64_t address) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct region *regions_find(uint64_t address) {
    static size_t last;
    if (last >= count || address < regions[last].start || address >= regions[last].end)
        last = first_after(address);
    return last < count && regions[last].start <= address ? &regions[last] : NULL;
}

bool regions_overlap(uint64_t start, uint64_t end) {
    size_t index = first_after(start);
    return index < count && regions[index].start < end;
}

static void insert_at(size_t index, struct region region) {
    if (count == MAX_REGIONS)
        vm_fail("too many executable mappings");
    memmove(regions + index + 1, regions + index, (count++ - index) * sizeof *regions);
    regions[index] = region;
    if (region.module)
        region.module->region_count++;
}

/* Returns the index of the first region that starts at or after the address. */
static size_t split_at(uint64_t address) {
    size_t index = first_after(address);
    if (index == count || regions[index].start >= address)
        return index;
    insert_at(index, regions[index]);
    regions[index].end = regions[index + 1].start = address;
    return index + 1;
}

void regions_remove(uint64_t start, uint64_t end) {
    size_t first = split_at(start), last = split_at(end);
    for (struct region *region = regions + first; region < regions + last; region++) {
        if (region->executable)
            cache_divert_range(region->start, region->end);
        if (region->module && region->module->is_indexed)
            indirect_forget_targets(region->start, region->end);
        if (region->module && !--region->module->region_count)
            module_drop(region->module);
    }
    if (first < last)
        memmove(regions + first, regions + last, (count - last) * sizeof *regions);
    count -= last - first;
}

void regions_add(struct region region) {
    regions_remove(region.start, region.end);
    insert_at(first_after(region.start), region);
}

/* Programs that want their code on huge pages replace its mapping by a copy. */
static void recognise_copy(struct region *region) {
    region->module = module_with_code(region->start, region->end);
    if (region->module)
        region->module->region_count++;
}

void regions_protect(uint64_t start, uint64_t end, int protection) {
    bool executable = protection & PROT_EXEC, writable = protection & PROT_WRITE;
    size_t index = split_at(start);
    split_at(end);
    for (uint64_t address = start; address < end; address = regions[index++].end) {
        uint64_t gap_end = index < count ? lesser(regions[index].start, end) : end;
        if (address < gap_end && executable)
            insert_at(index, (struct region){.start = address, .end = gap_end});
        else if (gap_end == end)
            break;
        struct region *region = &regions[index];
        if (region->executable && (!executable || (writable && !region_is_checked(region))))
            cache_divert_range(region->start, region->end);
        regions_were_patched |= writable && region->module;
        region->executable = executable;
        region->writable = writable;
        if (executable && !writable && !region->module)
            recognise_copy(region);
    }
}

/* Reads "start-end rwxp" from each line of the kernel's list, for as long as visit wants more. */
static void visit_mappings(bool (*visit)(struct region mapping, void *context), void *context) {
    int fd = (int)SYSCALL(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    char chunk[4096] = "", line[48] = "";
    size_t length = 0;
    bool wants_more = fd >= 0;
    for (long size; wants_more && (size = SYSCALL(read, fd, chunk, sizeof chunk)) > 0;) {
        for (long i = 0; i < size && wants_more; i++) {
            if (chunk[i] != '\n') {
                if (length < sizeof line - 1)
                    line[length++] = chunk[i];
                continue;
            }
            const char *text = line;
            struct region mapping = {.start = parse_number(&text, 16)};
            text++;
            mapping.end = parse_number(&text, 16);
            mapping.writable = text[2] == 'w';
            mapping.executable = text[3] == 'x';
            mapping.shared = text[4] == 's';
            wants_more = visit(mapping, context);
            length = 0;
        }
    }
    SYSCALL(close, fd);
}

static bool keep_if_around(struct region mapping, void *context) {
    struct region *wanted = context;
    uint64_t address = wanted->start;
    if (mapping.start <= address && address < mapping.end)
        *wanted = mapping;
    return mapping.end <= address;
}

static bool find_mapping(uint64_t address, struct region *found) {
    *found = (struct region){.start = address};
    visit_mappings(keep_if_around, found);
    return found->end;
}

/* Checked code is left for regions_discover. */
static bool add_if_module(struct region mapping, void *unused) {
    (void)unused;
    if (mapping.executable && !mapping.writable && !mapping.shared)
        mapping.module = module_with_code(mapping.start, mapping.end);
    if (mapping.module)
        regions_add(mapping);
    return true;
}

void regions_mend(void) {
    if (!regions_may_change)
        return;
    count = 0;
    visit_mappings(add_if_module, NULL);
}

bool regions_kernel_executes(uint64_t address) {
    struct region mapping;
    return find_mapping(address, &mapping) && mapping.executable;
}

int regions_discover(uint64_t address) {
    unsigned char resident;
    struct region mapping;
    if (!isa_is_canonical(address))
        return SI_KERNEL;
    if (SYSCALL(mincore, page_floor(address), 1, &resident) == -ENOMEM)
        return SEGV_MAPERR;
    if (!find_mapping(address, &mapping) || !mapping.executable)
        return SEGV_ACCERR;
    regions_may_change = true;
    regions_protect(mapping.start, mapping.end, PROT_EXEC | PROT_WRITE);
    return 0;
}
