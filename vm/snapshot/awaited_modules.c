/* Brings each module back to where a snapshot had it, and decides whether its translations hold.
 * Runs outside generated code.
 *
 * Translations name a module by the tool's number for it, and those are given out in order. So a
 * module is the awaited one only if it also comes at the same point. */
#include "vm/snapshot/awaited_modules.h"

#include "vm/code/cache.h"
#include "vm/code/indirect.h"
#include "vm/repeatable/fixed_addresses.h"
#include "vm/snapshot/snapshot.h"
#include "vm/snapshot/snapshot_file.h"
#include "vm/tool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>

enum { MOST_MODULES = 1 << 10 }; /* later ones are translated afresh each time */

/* The call to mmap with which a loader made room for all segments of a file. */
struct reservation {
    uint64_t start, size;
    bool is_anonymous;
};

struct placed_module {
    uint64_t start, end, bias; /* the end is 0 if there is none of this number */
    struct module_version version;
    uint64_t code_checksum; /* only where the version does not tell */
    struct reservation reservation;
    uint64_t first_block;
    bool was_awaited, has_moved;
};

/* Both are indexed by the module's number. */
static struct placed_module awaited[MOST_MODULES], mapped[MOST_MODULES];
static uint32_t awaited_limit, mapped_limit;

static bool is_on;
/* Threads use this and `awaited` without the lock. At worst a module lands somewhere else. */
static struct reservation last_reservation;

void awaited_modules_start(void) {
    is_on = true;
}

void awaited_modules_snapshot(struct snapshot *snapshot) {
    SNAPSHOT_VALUE(snapshot, awaited_limit);
    SNAPSHOT_TABLE(snapshot, awaited, awaited_limit);
}

long snapshot_reserve(const struct isa_call *call) {
    struct isa_call hinted = *call;
    struct reservation made = {0, call->arguments[1], call->arguments[3] & MAP_ANONYMOUS};
    if (!is_on || (made.is_anonymous && call->arguments[2] != PROT_NONE))
        return fixed_addresses_call(call);
    for (uint32_t id = awaited_limit; id-- > 0;)
        if (awaited[id].end && awaited[id].reservation.size == made.size &&
            awaited[id].reservation.is_anonymous == made.is_anonymous)
            hinted.arguments[0] = awaited[id].reservation.start;
    long start = system_call(&hinted);
    made.start = start;
    last_reservation = made;
    return start;
}

bool snapshot_has_placed(uint32_t module) {
    return module < mapped_limit && mapped[module].was_awaited;
}

static void give_up_on(uint32_t id) {
    if (!awaited[id].end)
        return;
    cache_divert_range(awaited[id].start, awaited[id].end);
    indirect_forget_targets(awaited[id].start, awaited[id].end);
    tool_module_forgotten(id);
    awaited[id].end = 0;
}

void snapshot_note_code(uint64_t start, uint64_t end) {
    RUNTIME_CHECK(vm_holds_lock());
    for (uint32_t id = 0; id < awaited_limit; id++)
        if (start < awaited[id].end && end > awaited[id].start)
            give_up_on(id);
}

static bool is_same_file(const struct placed_module *a, const struct placed_module *b) {
    return !memcmp(&a->version, &b->version, sizeof a->version) &&
           a->code_checksum == b->code_checksum && a->start - a->bias == b->start - b->bias;
}

/* A file's times move in steps, of two seconds on some file systems. Until the step is over, a
 * further write would not show. */
static bool is_settled(const struct module_version *version) {
    const int64_t second = 1000000000;
    struct timespec now = {0};
    SYSCALL(clock_gettime, CLOCK_REALTIME, &now);
    int64_t age = now.tv_sec * second + now.tv_nsec - version->changed_ns;
    return (age < 0 ? -age : age) > (version->changed_ns % second ? second / 20 : 2 * second);
}

static uint64_t checksum_of_code(const struct elf_view *view) {
    uint64_t checksum = 0;
    for (const Elf64_Phdr *segment = view->segments;
         segment < view->segments + view->header->e_phnum; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && segment->p_offset < view->size)
            checksum = snapshot_checksum(checksum, view->bytes + segment->p_offset,
                                         lesser(segment->p_filesz, view->size - segment->p_offset));
    return checksum;
}

static struct placed_module describe(const struct code_range *range) {
    const struct module *module = range->module;
    struct placed_module placed = {.start = range->start,
                                   .end = module->code_end,
                                   .bias = module->bias,
                                   .version = module->version};
    if (module->may_change_unseen)
        placed.code_checksum = checksum_of_code(&module->view);
    if (range->start - last_reservation.start < last_reservation.size)
        placed.reservation = last_reservation;
    for (uint32_t id = 0; id < awaited_limit; id++)
        placed.has_moved |= is_same_file(&awaited[id], &placed) && awaited[id].bias != placed.bias;
    return placed;
}

void snapshot_note_module(const struct code_range *range) {
    struct module *module = range->module;
    uint32_t id = module->id;
    if (is_on && id && id < MOST_MODULES && module->is_file && !code_range_is_checked(range)) {
        struct placed_module placed = describe(range);
        placed.was_awaited = awaited[id].end == placed.end && awaited[id].bias == placed.bias &&
                             is_same_file(&awaited[id], &placed);
        if (placed.was_awaited) {
            awaited[id].end = 0;
            if (awaited[id].first_block)
                module_index(module);
            placed.first_block = awaited[id].first_block;
        }
        give_up_on(id);
        placed.end = placed.was_awaited || is_settled(&placed.version) ? placed.end : 0;
        mapped[id] = placed;
        mapped_limit = greater(mapped_limit, id + 1);
    }
    snapshot_note_code(range->start, range->end);
}

/* Returns the module if all of its code is still there, and has never been writable. */
static const struct module *intact_module(uint32_t id) {
    const struct code_range *range = mapped[id].end ? code_ranges_find(mapped[id].start) : NULL;
    return range && range->module && range->module->id == id && range->end >= mapped[id].end &&
                   range->executable && !code_range_is_checked(range) && !range->was_writable
               ? range->module
               : NULL;
}

void awaited_modules_stop(void) {
    is_on = false;
    for (uint32_t id = 0; id < mapped_limit; id++)
        if (intact_module(id)) /* saving has put it on the list, but this process has it */
            awaited[id].end = 0;
}

/* A write to code, by whichever process, leaves a private copy of the page in place of the file's.
 */
static bool has_only_file_pages(int pagemap, uint64_t start, uint64_t end) {
    enum { FROM_FILE = 1, SWAPPED = 2, PRESENT = 4, FLAGS_SHIFT = 61, BATCH = 512 };
    uint64_t entries[BATCH] = {0};
    for (uint64_t page = start / page_size(); page < end / page_size(); page += BATCH) {
        size_t count = lesser(BATCH, end / page_size() - page);
        if (SYSCALL(pread64, pagemap, entries, count * sizeof *entries, page * sizeof *entries) !=
            (long)(count * sizeof *entries))
            return false;
        for (size_t i = 0; i < count; i++) {
            uint64_t flags = entries[i] >> FLAGS_SHIFT;
            if (flags & (PRESENT | SWAPPED) && !(flags & FROM_FILE))
                return false;
        }
    }
    return true;
}

bool awaited_modules_are_unpatched(void) {
    int pagemap = (int)SYSCALL(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        return false;
    bool are_unpatched = true;
    for (uint32_t id = 0; are_unpatched && id < mapped_limit; id++)
        are_unpatched =
            !intact_module(id) || has_only_file_pages(pagemap, mapped[id].start, mapped[id].end);
    SYSCALL(close, pagemap);
    return are_unpatched;
}

void awaited_modules_choose(void) {
    RUNTIME_CHECK(vm_holds_lock());
    uint32_t given_out = lesser(tool_module_count(), MOST_MODULES);
    for (uint32_t id = 0; id < given_out; id++) {
        const struct module *module = intact_module(id);
        give_up_on(id);
        awaited[id] = module ? mapped[id] : (struct placed_module){0};
        if (module && module->first_block)
            awaited[id].first_block = module->first_block;
    }
    awaited_limit = greater(awaited_limit, given_out);
}

void awaited_modules_add_zones(struct zones *zones) {
    for (uint32_t id = 0; id < awaited_limit; id++)
        if (awaited[id].end && awaited[id].reservation.size)
            *zone_of(zones, awaited[id].reservation.start) = true;
}

bool awaited_modules_hold(uint64_t address) {
    static uint32_t last;
    for (uint32_t i = 0; i < awaited_limit; i++, last = (last + 1) % awaited_limit)
        if (address >= awaited[last].start && address < awaited[last].end)
            return true;
    return false;
}

/* The tool looks at a module when its first block is translated, since its data is ready then. */
bool awaited_modules_keep(const struct vm_block *block) {
    const struct placed_module *module =
        &awaited[block->module < awaited_limit ? block->module : 0];
    return block->address >= module->start && block->address + block->size <= module->end &&
           block->address != module->first_block;
}

bool awaited_modules_will_return(const struct vm_block *block) {
    return !awaited[block->module].has_moved;
}
