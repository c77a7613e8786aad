/* Enters the routes through trees in the record; see vm/code/tree.h. Only the count model has them,
 * because the others change the cost of a block by how often it has run.
 *
 * Runs under the vm's lock, except for the last two functions, which run in the dispatcher. */
#include "tools/sim/calls/call_stack.h"

/* A block adds at most two routes, just after tool_counts_routes has seen room. Route 0 is a third.
 */
enum { MOST_AT_ONCE = 3 };

static uint64_t route_heat[RECORD_MAX_BLOCKS], passes[RECORD_MAX_ROUTES];

static uint32_t index_of(uint32_t route) {
    return route ? (route - offsetof(struct record_bank, route_counters)) / sizeof(uint64_t) : 0;
}

bool tool_counts_routes(const struct vm_block *block) {
    return !simulates() && block->variant == VARIANT_FAST && block->id && !sim.follows_data &&
           !sim.has_valgrind_models &&
           sim.record->header.route_count <= RECORD_MAX_ROUTES - MOST_AT_ONCE;
}

static uint32_t add(struct record_route route) {
    uint32_t index = greater(sim.record->header.route_count, 1);
    RUNTIME_CHECK(index < RECORD_MAX_ROUTES);
    sim.record->routes[index] = route;
    publish(&sim.record->header.route_count, index + 1);
    return offsetof(struct record_bank, route_counters) + index * sizeof(uint64_t);
}

uint32_t tool_route_after_block(uint32_t route, uint32_t id) {
    return add((struct record_route){.before = index_of(route), .block = id});
}

uint32_t tool_route_after_call(uint32_t route, uint32_t arc, uint64_t first, uint32_t second) {
    return add((struct record_route){.before = index_of(route),
                                     .arc = arc_index(&(struct bank_frame){.arc = arc}),
                                     .second_cost = second,
                                     .first_cost = first});
}

/* The routes are in the record, where a stray store of the guest's could reach them. */
void tool_sum_route_heat(struct vm_thread *thread) {
    const struct record_route *routes = sim.record->routes;
    uint32_t count = lesser(sim.record->header.route_count, RECORD_MAX_ROUTES);
    for (uint32_t i = 0; i < count; i++) {
        route_heat[routes[i].block % RECORD_MAX_BLOCKS] = 0;
        passes[i] = sim_thread(thread)->bank->route_counters[i];
    }
    for (uint32_t i = count; i-- > 1;) {
        route_heat[routes[i].block % RECORD_MAX_BLOCKS] += passes[i];
        passes[routes[i].before % RECORD_MAX_ROUTES] += passes[i];
    }
}

uint64_t tool_route_heat(const struct vm_block *block) {
    return sim.record->header.route_count ? route_heat[block->id] : 0;
}

void tool_count_route(struct vm_thread *thread, uint32_t route) {
    sim_thread(thread)->bank->route_counters[index_of(route)]++;
}

void tool_open_call(struct vm_thread *thread, const struct isa_inlined_call *call,
                    uint64_t stack_pointer) {
    call_stack_push(sim_thread(thread), (struct arc_offsets){call->arc, call->function},
                    stack_pointer, call->return_address);
}
