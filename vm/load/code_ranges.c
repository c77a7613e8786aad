#include "vm/load/code_ranges.h"

#include "vm/code/cache.h"
#include "vm/code/indirect.h"
#include "vm/tool.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { MAX_REGIONS = 1 << 20 }; /* sixteen times the kernel's usual limit on mappings */

static struct code_range ranges[MAX_REGIONS]; /* sorted */
static size_t count;

bool code_ranges_were_patched;
volatile bool code_ranges_may_change;

/* The first range that ends after the address. */
static size_t first_after(uint64_t address) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct code_range *code_ranges_find(uint64_t address) {
    static size_t last;
    if (last >= count || address < ranges[last].start || address >= ranges[last].end)
        last = first_after(address);
    return last < count && ranges[last].start <= address ? &ranges[last] : NULL;
}

bool code_ranges_overlap(uint64_t start, uint64_t end) {
    size_t index = first_after(start);
    return index < count && ranges[index].start < end;
}

static void insert_at(size_t index, struct code_range range) {
    if (count == MAX_REGIONS)
        vm_fail("too many executable mappings");
    memmove(ranges + index + 1, ranges + index, (count++ - index) * sizeof *ranges);
    ranges[index] = range;
    if (range.module)
        range.module->range_count++;
}

/* Returns the index of the first range that starts at or after the address. */
static size_t split_at(uint64_t address) {
    size_t index = first_after(address);
    if (index == count || ranges[index].start >= address)
        return index;
    insert_at(index, ranges[index]);
    ranges[index].end = ranges[index + 1].start = address;
    return index + 1;
}

void code_ranges_remove(uint64_t start, uint64_t end) {
    size_t first = split_at(start), last = split_at(end);
    for (struct code_range *range = ranges + first; range < ranges + last; range++) {
        if (range->executable)
            cache_divert_range(range->start, range->end);
        if (range->module && range->module->is_indexed)
            indirect_forget_targets(range->start, range->end);
        if (range->module && !--range->module->range_count)
            module_drop(range->module);
    }
    if (first < last)
        memmove(ranges + first, ranges + last, (count - last) * sizeof *ranges);
    count -= last - first;
}

void code_ranges_add(struct code_range range) {
    code_ranges_remove(range.start, range.end);
    insert_at(first_after(range.start), range);
}

/* Programs that want their code on huge pages replace its mapping by a copy. */
static void recognise_copy(struct code_range *range) {
    range->module = module_with_code(range->start, range->end);
    if (range->module)
        range->module->range_count++;
}

void code_ranges_protect(uint64_t start, uint64_t end, int protection) {
    bool executable = protection & PROT_EXEC, writable = protection & PROT_WRITE;
    size_t index = split_at(start);
    split_at(end);
    for (uint64_t address = start; address < end; address = ranges[index++].end) {
        uint64_t gap_end = index < count ? lesser(ranges[index].start, end) : end;
        if (address < gap_end && executable)
            insert_at(index, (struct code_range){.start = address, .end = gap_end});
        else if (gap_end == end)
            break;
        struct code_range *range = &ranges[index];
        if (range->executable && (!executable || (writable && !code_range_is_checked(range))))
            cache_divert_range(range->start, range->end);
        code_ranges_were_patched |= writable && range->module;
        range->executable = executable;
        range->writable = writable;
        if (executable && !writable && !range->module)
            recognise_copy(range);
    }
}

/* Reads "start-end rwxp" from each line of the kernel's list, for as long as visit wants more. */
static void visit_mappings(bool (*visit)(struct code_range mapping, void *context), void *context) {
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
            struct code_range mapping = {.start = parse_number(&text, 16)};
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

static bool keep_if_around(struct code_range mapping, void *context) {
    struct code_range *wanted = context;
    uint64_t address = wanted->start;
    if (mapping.start <= address && address < mapping.end)
        *wanted = mapping;
    return mapping.end <= address;
}

static bool find_mapping(uint64_t address, struct code_range *found) {
    *found = (struct code_range){.start = address};
    visit_mappings(keep_if_around, found);
    return found->end;
}

/* Checked code is left for code_ranges_discover. */
static bool add_if_module(struct code_range mapping, void *unused) {
    (void)unused;
    if (mapping.executable && !mapping.writable && !mapping.shared)
        mapping.module = module_with_code(mapping.start, mapping.end);
    if (mapping.module)
        code_ranges_add(mapping);
    return true;
}

void code_ranges_mend(void) {
    if (!code_ranges_may_change)
        return;
    count = 0;
    visit_mappings(add_if_module, NULL);
}

bool code_ranges_kernel_executes(uint64_t address) {
    struct code_range mapping;
    return find_mapping(address, &mapping) && mapping.executable;
}

int code_ranges_discover(uint64_t address) {
    unsigned char resident;
    struct code_range mapping;
    if (!isa_is_canonical(address))
        return SI_KERNEL;
    if (SYSCALL(mincore, page_floor(address), 1, &resident) == -ENOMEM)
        return SEGV_MAPERR;
    if (!find_mapping(address, &mapping) || !mapping.executable)
        return SEGV_ACCERR;
    code_ranges_may_change = true;
    code_ranges_protect(mapping.start, mapping.end, PROT_EXEC | PROT_WRITE);
    return 0;
}
