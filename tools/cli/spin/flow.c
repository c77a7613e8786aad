/* Builds flow graphs from a profile's rows and the machine code behind them; see flow.h. */
#include "tools/cli/spin/flow.h"

#include "reports/base/sort.h"

/* Each round carries what is known of an edge to its neighbours. */
enum { NARROWING_ROUNDS = 4 };

/* Returns the index of the first row whose function is not below the given one. Costs and calls are
 * both in order of a function's number, which is at `first` in the first row. */
static size_t first_row_of(uint32_t function, const uint32_t *first, size_t count, size_t size) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (*(const uint32_t *)((const char *)first + middle * size) < function)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#define FIRST_ROW_OF(function, rows, field)                                                    \
    ((rows)->count                                                                             \
         ? first_row_of(function, &(rows)->items->field, (rows)->count, sizeof *(rows)->items) \
         : 0)

struct flow_node *flow_node_at(const struct flow *flow, uint64_t address) {
    size_t rank = ARRAY_RANK(&flow->nodes, address);
    return rank && flow->nodes.items[rank - 1].address == address ? &flow->nodes.items[rank - 1]
                                                                  : NULL;
}

static const struct code_file *code_of(struct flows *flows, uint32_t object) {
    uint32_t index = map_intern(&flows->by_object, object, 0, (uint32_t)flows->files.count);
    if (index == flows->files.count) {
        ARRAY_PUSH(&flows->files, memory_allocate(1, sizeof(struct code_file)));
        code_file_open(ARRAY_LAST(&flows->files), flows->profile, object);
    }
    return flows->files.items[index];
}

static void add_nodes(struct flows *flows, struct flow *flow, uint32_t function) {
    const struct profile_part *part = flows->part;
    const struct code_file *code = code_of(flows, flows->profile->functions.items[function].object);
    size_t first = FIRST_ROW_OF(function, &part->costs, function);
    /* Only the host's own kind of code can be rehearsed. */
    size_t end = code->disassembler != disassembler_for_host()
                     ? first
                     : FIRST_ROW_OF(function + 1, &part->costs, function);
    ARRAY_RESERVE(&flow->nodes, end - first);
    for (size_t i = first; i < end; i++) {
        const struct profile_cost *cost = &part->costs.items[i];
        if (!flow->nodes.count || ARRAY_LAST(&flow->nodes).address != cost->position.address)
            ARRAY_PUSH(&flow->nodes, (struct flow_node){cost->position.address, .code = code});
        ARRAY_LAST(&flow->nodes).executions +=
            profile_value(flows->profile, cost->values, flows->instructions_event);
    }
}

/* The profile shows a signal's handler as called by whatever instruction it interrupted. */
static bool is_made_by(const struct flow_node *node, const struct profile_call *call) {
    bool leaves = node->kind == DISASSEMBLY_JUMP && !node->edges[1].to;
    return node->kind == DISASSEMBLY_CALL || (leaves && call->count > node->executions / 8);
}

/* A call is also charged the instructions of a PLT stub, so its executions come from its counts. */
static void add_calls(const struct flows *flows, struct flow *flow, uint32_t function) {
    const struct profile_part *part = flows->part;
    for (size_t i = FIRST_ROW_OF(function, &part->calls, caller);
         i < part->calls.count && part->calls.items[i].caller == function; i++) {
        const struct profile_call *call = &part->calls.items[i];
        struct flow_node *node = flow_node_at(flow, call->site.address);
        if (!node || !is_made_by(node, call))
            continue;
        node->executions = (node->call ? node->executions : 0) + call->count;
        if (!node->call || call->count > node->call->count)
            node->call = call;
    }
}

static void add_edges(const struct flow *flow, struct flow_node *node) {
    uint8_t bytes[DISASSEMBLY_MAX_LENGTH];
    size_t size = code_file_read(node->code, node->address, bytes, sizeof bytes);
    /* What follows a plain instruction has run too, so it is the next node. */
    if (size == sizeof bytes && node < &ARRAY_LAST(&flow->nodes) &&
        node[1].address - node->address < sizeof bytes &&
        node->code->disassembler->is_clearly_plain(bytes)) {
        node->edges[0].to = node + 1;
        return;
    }
    struct disassembly decoded;
    if (!size || !node->code->disassembler->find_flow(bytes, size, node->address, &decoded))
        return;
    node->kind = decoded.kind;
    if (decoded.kind != DISASSEMBLY_JUMP && decoded.kind != DISASSEMBLY_RETURN &&
        node < &ARRAY_LAST(&flow->nodes)) {
        uint64_t next = node->address + decoded.length;
        node->edges[0].to = node[1].address == next ? node + 1 : flow_node_at(flow, next);
    }
    if (decoded.kind != DISASSEMBLY_CALL && decoded.has_target)
        node->edges[1].to = flow_node_at(flow, decoded.target);
}

/* Fills in, by node, the least that is known to flow into it. */
static void sum_inflows(const struct flow *flow, uint64_t *inflows) {
    for (size_t i = 0; i < flow->nodes.count; i++)
        inflows[i] = 0;
    ARRAY_EACH (const struct flow_node, node, &flow->nodes) {
        for (size_t i = 0; i < LENGTH_OF(node->edges); i++)
            if (node->edges[i].to)
                inflows[node->edges[i].to - flow->nodes.items] += node->edges[i].least;
    }
}

/* An edge carries at least what its sibling cannot, and at most what other edges leave of its
 * target's count. Returns whether that has lowered any upper bound. */
static bool narrow_edges(const struct flow *flow, uint64_t *inflows) {
    bool has_narrowed = false;
    ARRAY_EACH (struct flow_node, node, &flow->nodes) {
        for (size_t i = 0; i < LENGTH_OF(node->edges); i++)
            if (node->edges[i].to)
                node->edges[i].least = flow_less(node->executions, node->edges[!i].most);
    }
    sum_inflows(flow, inflows);
    ARRAY_EACH (struct flow_node, node, &flow->nodes) {
        for (struct flow_edge *edge = node->edges; edge < node->edges + 2; edge++) {
            if (!edge->to)
                continue;
            uint64_t others = inflows[edge->to - flow->nodes.items] - edge->least;
            uint64_t room = flow_less(edge->to->executions, others);
            has_narrowed |= room < edge->most;
            edge->most = room < edge->most ? room : edge->most;
        }
    }
    return has_narrowed;
}

/* An indirect jump, as of a switch, is taken to go where the most executions are unexplained. No
 * execution is known to take that edge, so it can lead through a callee but never close a loop. */
static void guess_indirect_jumps(const struct flow *flow, const uint64_t *inflows) {
    struct flow_node *target = NULL;
    uint64_t most = 0;
    for (size_t i = 1; i < flow->nodes.count; i++) {
        uint64_t unexplained = flow_less(flow->nodes.items[i].executions, inflows[i]);
        target = unexplained > most ? &flow->nodes.items[i] : target;
        most = unexplained > most ? unexplained : most;
    }
    ARRAY_EACH (struct flow_node, node, &flow->nodes) {
        if (node->kind == DISASSEMBLY_JUMP && !node->call && !node->edges[1].to && target > node &&
            most <= node->executions && most > node->executions / 2)
            node->edges[1] = (struct flow_edge){target, 0, most};
    }
}

struct flow *flows_get(struct flows *flows, uint32_t function) {
    uint32_t index = map_intern(&flows->by_function, function, 0, (uint32_t)flows->all.count);
    if (index < flows->all.count)
        return flows->all.items[index];
    struct flow *flow = memory_allocate(1, sizeof *flow);
    ARRAY_PUSH(&flows->all, flow);
    add_nodes(flows, flow, function);
    ARRAY_EACH (struct flow_node, node, &flow->nodes) {
        add_edges(flow, node);
    }
    add_calls(flows, flow, function);
    ARRAY_EACH (struct flow_node, node, &flow->nodes) {
        for (size_t i = 0; i < LENGTH_OF(node->edges); i++)
            node->edges[i].most = node->edges[i].to ? node->executions : 0;
    }
    uint64_t *inflows = memory_allocate(flow->nodes.count + 1, sizeof *inflows);
    for (int round = 0; round < NARROWING_ROUNDS && narrow_edges(flow, inflows);)
        round++;
    guess_indirect_jumps(flow, inflows);
    free(inflows);
    return flow;
}

const struct flow *flows_built(const struct flows *flows, uint32_t function) {
    uint32_t index = map_get(&flows->by_function, function, 0);
    return index == MAP_ABSENT ? NULL : flows->all.items[index];
}

void flows_free(struct flows *flows) {
    ARRAY_EACH (struct flow *, flow, &flows->all) {
        ARRAY_FREE(&(*flow)->nodes);
        free(*flow);
    }
    ARRAY_EACH (struct code_file *, file, &flows->files) {
        code_file_close(*file);
        free(*file);
    }
    ARRAY_FREE(&flows->all);
    ARRAY_FREE(&flows->files);
    map_free(&flows->by_function);
    map_free(&flows->by_object);
}
