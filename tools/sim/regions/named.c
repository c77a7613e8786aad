/* Regions that the program names. Each is charged the difference of its thread's running totals,
 * and like a recursive function, only for its outermost entry.
 *
 * Runs in the dispatcher. */
#include "tools/sim/regions/regions.h"
#include "tools/sim/totals.h"

enum { NO_REGION = RECORD_MAX_REGIONS };

static uint32_t find_region(const char *name) {
    uint32_t count = __atomic_load_n(&sim.record->header.region_count, __ATOMIC_ACQUIRE);
    for (uint32_t index = 0; index < count; index++)
        if (!strcmp(sim.record->regions[index].name, name))
            return index;
    return NO_REGION;
}

static uint32_t add_region(const char *name) {
    uint32_t triggers = sim.settings->regions.has_triggers
                            ? regions_ask(REGION_MATCH_NAME, 0, (struct vm_place){0}, name, NULL)
                            : 0;
    lock_take(&sim.lock);
    uint32_t index = find_region(name), count = sim.record->header.region_count;
    if (index == NO_REGION && count < RECORD_MAX_REGIONS) {
        struct record_region *region = &sim.record->regions[index = count];
        format(region->name, sizeof region->name, "%s", name);
        region->triggers = triggers;
        publish(&sim.record->header.region_count, count + 1);
    }
    lock_release(&sim.lock);
    return index;
}

/* The innermost entry of the region among the first so many that are open, or -1. */
static int find_open(const struct thread_regions *regions, unsigned count, uint32_t index) {
    int place = (int)count - 1;
    while (place >= 0 && regions->regions[place].index != index)
        place--;
    return place;
}

void named_region_begin(struct sim_thread *self, const char *name) {
    struct thread_regions *regions = &self->regions;
    uint32_t index = find_region(name);
    index = index == NO_REGION ? add_region(name) : index;
    if (index == NO_REGION) {
        process_reached_limit("named regions", RECORD_MAX_REGIONS);
        return;
    }
    if (regions->region_count == MAX_OPEN_REGIONS) {
        process_reached_limit("regions open at once", MAX_OPEN_REGIONS);
        return;
    }
    struct record_region *region = &sim.record->regions[index];
    if (find_open(regions, regions->region_count, index) < 0)
        triggers_enter(self, region->triggers, (struct vm_place){0}, name);
    __atomic_fetch_add(&region->entries, 1, __ATOMIC_RELAXED);
    struct open_region *open = &regions->regions[regions->region_count++];
    uint64_t now[RUNNING_EVENT_COUNT];
    totals_now(self, now);
    open->index = index;
    memcpy(open->start, now, sizeof open->start);
}

/* Returns whether that was its outermost entry. */
static bool close_region(struct sim_thread *self, unsigned place) {
    struct thread_regions *regions = &self->regions;
    struct open_region *open = &regions->regions[place];
    bool is_outermost = find_open(regions, place, open->index) < 0;
    uint64_t now[RUNNING_EVENT_COUNT];
    totals_now(self, now);
    for (unsigned event = 0; is_outermost && event < PROFILE_EVENT_COUNT; event++)
        __atomic_fetch_add(&sim.record->regions[open->index].costs[event],
                           now[event] - open->start[event], __ATOMIC_RELAXED);
    memmove(open, open + 1, (--regions->region_count - place) * sizeof *open);
    return is_outermost;
}

void named_region_end(struct sim_thread *self, const char *name) {
    uint32_t index = find_region(name);
    int place = find_open(&self->regions, self->regions.region_count, index);
    if (place < 0) {
        char text[RECORD_REGION_NAME_SIZE + 64];
        format(text, sizeof text, "a thread ended the region '%s' without beginning it", name);
        tool_notice(text);
    } else if (close_region(self, place)) {
        triggers_leave(self, sim.record->regions[index].triggers, (struct vm_place){0}, name);
    }
}

void named_regions_end_all(struct sim_thread *self) {
    while (self->regions.region_count)
        close_region(self, self->regions.region_count - 1);
}

void named_regions_copy(struct record *to, const struct record *from) {
    for (uint32_t index = 0; index < from->header.region_count; index++) {
        memcpy(to->regions[index].name, from->regions[index].name, RECORD_REGION_NAME_SIZE);
        to->regions[index].triggers = from->regions[index].triggers;
    }
    to->header.region_count = from->header.region_count;
}

/* The child's totals start again from nothing. */
void named_regions_restart_in_child(struct sim_thread *self) {
    for (unsigned place = 0; place < self->regions.region_count; place++)
        memset(self->regions.regions[place].start, 0, sizeof self->regions.regions[place].start);
}
