/* A direct-mapped table of facts about instructions; see sites.h. Runs in the dispatcher. */
#include "tools/sim/calls/sites.h"

#include "isa/hash.h"

enum { TABLE_BITS = 12, FACT_BITS = 3, ADDRESS_BITS = 48 };

static uint64_t table[1 << TABLE_BITS];

static uint64_t key_of(struct vm_place site) {
    return (site.address ^ (uint64_t)site.module << ADDRESS_BITS) << FACT_BITS;
}

static uint64_t *slot_of(struct vm_place site) {
    return &table[site.address * GOLDEN_RATIO_64 >> (64 - TABLE_BITS)];
}

enum site_fact sites_fact(struct vm_place site) {
    uint64_t fact = __atomic_load_n(slot_of(site), __ATOMIC_RELAXED) ^ key_of(site);
    return fact >> FACT_BITS ? SITE_UNKNOWN : (enum site_fact)fact;
}

void sites_note(struct vm_place site, enum site_fact fact) {
    __atomic_store_n(slot_of(site), key_of(site) | fact, __ATOMIC_RELAXED);
}
