/* Hash tables that number the functions and arcs of the call graph. An arc is a pair of call site
 * and function.
 *
 * Runs during translation, in the dispatcher and on the probe stack. Entries are added under
 * sim.lock and never removed, so a lookup needs no lock. */
#include "tools/sim/calls/arcs.h"

#include "tools/sim/python/python.h"
#include "vm/load/elf_symbols.h"
#include "vm/load/module.h"

/* A slot holds a link, which is an entry's index plus one, or 0 if it is empty. The bits above the
 * link are those of the entry's hash, so a search seldom has to look at the wrong entry. */
enum { LINK_BITS = 21, LINK_MASK = (1 << LINK_BITS) - 1 };
_Static_assert((int)RECORD_MAX_FUNCTIONS <= (int)LINK_MASK, "links fit");

enum { FIRST_SLOTS = 1 << 10, MOST_FULL_PERCENT = 60 };

/* An entry is in the first free slot from its hash on. Only as many slots are used as the entries
 * need, because each page that is touched costs a fault. A lookup that races with their growth may
 * miss, and is then repeated under the lock. */
struct hash_table {
    uint32_t growth; /* in bits */
    uint32_t slots[2 * RECORD_MAX_FUNCTIONS];
};

static struct hash_table function_table, arc_table;

/* Hand-written code, such as LuaJIT's interpreter, has many entry points in what a profile shows as
 * one function. Each has an index, but they share the count of open calls that the start has. Or
 * else a call to one inside a call to another would be charged as if both were outermost. */
static uint32_t whole_function[RECORD_MAX_FUNCTIONS];

static uint32_t slot_count(const struct hash_table *table) {
    return FIRST_SLOTS << __atomic_load_n(&table->growth, __ATOMIC_RELAXED);
}

static uint32_t *slot_at(struct hash_table *table, uint32_t place) {
    return &table->slots[place & (slot_count(table) - 1)];
}

/* Returns the next link that may have this hash, or 0. `place` starts as the hash. */
static uint32_t next_link(struct hash_table *table, uint32_t hash, uint32_t *place) {
    uint32_t slot;
    do
        slot = __atomic_load_n(slot_at(table, (*place)++), __ATOMIC_ACQUIRE);
    while (slot && (slot ^ hash) > LINK_MASK);
    return slot & LINK_MASK;
}

static void put_in_slot(struct hash_table *table, uint32_t index, uint32_t hash) {
    uint32_t place = hash;
    while (*slot_at(table, place))
        place++;
    publish(slot_at(table, place), (hash & ~LINK_MASK) | (index + 1));
}

static void add_to_table(struct hash_table *table, uint32_t index, uint32_t (*hash_at)(uint32_t)) {
    if (index >= slot_count(table) * MOST_FULL_PERCENT / 100) {
        RUNTIME_CHECK(2 * slot_count(table) <= LENGTH_OF(table->slots));
        memset(table->slots, 0, sizeof *table->slots * 2 * slot_count(table));
        publish(&table->growth, table->growth + 1);
        for (uint32_t old = 0; old < index; old++)
            put_in_slot(table, old, hash_at(old));
    }
    put_in_slot(table, index, hash_at(index));
}

static uint32_t function_hash_at(uint32_t index) {
    return address_hash(sim.record->functions[index].address);
}

/* Python's arcs are looked up as it runs, and a slot is seldom in the host's cache. So the arcs
 * from neighbouring lines get neighbouring slots. That leaves out calls of Python functions,
 * since one line may call any number of those. */
static uint32_t arc_hash(uint64_t site, uint64_t function) {
    enum { LINE_SLOT_BITS = 3 };
    uint32_t hash = address_hash(site ^ function << 7);
    if (site == PYTHON_SELF || !is_python_address(site) ||
        (function != PYTHON_SELF && is_python_address(function)))
        return hash;
    uint32_t near = address_hash(python_function_at(site)) +
                    (python_line_at(site) << LINE_SLOT_BITS) + (hash >> (32 - LINE_SLOT_BITS));
    return (hash & ~LINK_MASK) | (near & LINK_MASK);
}

/* A stray store of the guest's may have hit the arc. */
static uint32_t arc_hash_at(uint32_t index) {
    const struct record_arc *arc = &sim.record->arcs[index];
    return arc_hash(arc->site, sim.record->functions[arc->function % RECORD_MAX_FUNCTIONS].address);
}

static bool is_function(uint32_t index, struct vm_place function) {
    const struct record_function *entry = &sim.record->functions[index];
    return entry->address == function.address && entry->module == function.module;
}

static uint32_t find_arc(struct vm_place site, struct vm_place function) {
    uint32_t hash = arc_hash(site.address, function.address), place = hash, link;
    while ((link = next_link(&arc_table, hash, &place))) {
        const struct record_arc *arc = &sim.record->arcs[link - 1];
        if (arc->site == site.address && arc->module == site.module &&
            is_function(arc->function, function))
            break;
    }
    return link;
}

static struct vm_place start_of_function(struct vm_place entry) {
    const struct module *module = module_with_id(entry.module);
    /* Usually the translator has just found that a function starts here. */
    if (module && module->is_indexed && entry.address - module->bias != module->last_start)
        entry.address =
            module->bias + elf_function_holding(&module->view, entry.address - module->bias);
    return entry;
}

/* The last entry of a table is never published, and takes all that does not fit. */
static uint32_t intern_entry(struct vm_place function) {
    uint32_t index = sim.record->header.function_count;
    uint32_t hash = address_hash(function.address);
    for (uint32_t place = hash, link; (link = next_link(&function_table, hash, &place));)
        if (is_function(link - 1, function))
            return link - 1;
    whole_function[index] = index;
    if (index == RECORD_MAX_FUNCTIONS - 1)
        return index;
    sim.record->functions[index] = (struct record_function){
        function.address, function.module, sim.follows_python && python_is_folded(function)};
    publish(&sim.record->header.function_count, index + 1);
    add_to_table(&function_table, index, function_hash_at);
    return index;
}

static uint32_t intern_function(struct vm_place entry) {
    uint32_t first_new = sim.record->header.function_count, index = intern_entry(entry);
    if (index == first_new)
        whole_function[index] = intern_entry(start_of_function(entry));
    return index;
}

static uint32_t add_arc(struct vm_place site, struct vm_place function) {
    uint32_t index = sim.record->header.arc_count;
    sim.record->arcs[index] =
        (struct record_arc){site.address, site.module, intern_function(function)};
    if (index == RECORD_MAX_ARCS - 1) {
        process_reached_limit("pairs of call site and function", RECORD_MAX_ARCS - 1);
        return index + 1;
    }
    publish(&sim.record->header.arc_count, index + 1);
    add_to_table(&arc_table, index, arc_hash_at);
    return index + 1;
}

_Static_assert(RECORD_MAX_FUNCTIONS >= RECORD_MAX_ARCS, "the arcs run out first");

void arcs_expect(uint64_t site, uint64_t function) {
    __builtin_prefetch(slot_at(&arc_table, arc_hash(site, function)), 1);
    __builtin_prefetch(slot_at(&function_table, address_hash(function)));
}

struct arc_offsets arcs_find(struct vm_place site, struct vm_place function) {
    uint32_t link = find_arc(site, function), callee;
    if (link) {
        callee = sim.record->arcs[link - 1].function;
    } else {
        lock_take(&sim.lock);
        link = find_arc(site, function);
        link = link ? link : add_arc(site, function);
        callee = sim.record->arcs[link - 1].function;
        lock_release(&sim.lock);
    }
    return (struct arc_offsets){offsetof(struct record_bank, arcs) +
                                    (link - 1) * sizeof(struct bank_arc),
                                offsetof(struct record_bank, functions) +
                                    whole_function[callee] * sizeof(struct bank_function)};
}

static void snapshot_table(struct snapshot *snapshot, struct hash_table *table) {
    SNAPSHOT_VALUE(snapshot, table->growth);
    SNAPSHOT_TABLE(snapshot, table->slots, (uint64_t)FIRST_SLOTS << table->growth % 32);
}

void arcs_snapshot(struct snapshot *snapshot, uint32_t function_count) {
    snapshot_table(snapshot, &function_table);
    snapshot_table(snapshot, &arc_table);
    SNAPSHOT_TABLE(snapshot, whole_function, function_count);
}

bool arcs_enters_midway(const struct bank_frame *frame) {
    uint32_t entry = sim.record->arcs[arc_index(frame)].function;
    return whole_function[entry] != entry;
}
