/* Follows the most frequent edges of flow graphs; see path.h. */
#include "tools/cli/spin/path.h"

enum { MAX_DEPTH = 12, CALL_SLACK = 8 /* instructions, for a PLT stub */ };

struct frame {
    struct flow_node *site; /* the call that it returns to */
    size_t first_step;
    uint32_t number; /* marks the nodes that this frame has passed */
};

struct walk {
    struct flows *flows;
    struct path *path;
    uint8_t depth;
    struct frame frames[MAX_DEPTH];
};

static struct flow_node *entry_of_callee(struct walk *walk, const struct flow_node *site) {
    const struct profile_call *call = site->call;
    const struct flows *flows = walk->flows;
    if (!call || !call->count ||
        profile_value(flows->profile, call->values, flows->instructions_event) / call->count >
            PATH_MAX_STEPS)
        return NULL;
    return flow_node_at(flows_get(walk->flows, call->callee), call->target.address);
}

static struct flow_node *enter(struct walk *walk, struct flow_node *site) {
    if (walk->depth + 1 == MAX_DEPTH)
        return NULL;
    walk->frames[++walk->depth] =
        (struct frame){site, walk->path->count, ++walk->flows->path_count};
    return entry_of_callee(walk, site);
}

/* A function's counts are those of all its callers together. If this caller's calls cost much more
 * than the usual path, they did something else. */
static struct flow_node *leave(struct walk *walk) {
    const struct frame *frame = &walk->frames[walk->depth--];
    const struct flows *flows = walk->flows;
    const struct profile_call *call = frame->site->call;
    size_t steps = walk->path->count - frame->first_step;
    uint64_t cost = profile_value(flows->profile, call->values, flows->instructions_event);
    return cost / call->count <= steps + steps / 2 + CALL_SLACK ? frame->site->edges[0].to : NULL;
}

static uint8_t usual_edge(const struct flow_node *node) {
    const struct flow_edge *edges = node->edges;
    return !edges[0].to || edges[1].least + edges[1].most > edges[0].least + edges[0].most;
}

/* Appends a step, and returns the next node or NULL. */
static struct flow_node *take_step(struct walk *walk, struct flow_node *node) {
    uint8_t edge = usual_edge(node);
    uint32_t number = walk->frames[walk->depth].number;
    if (walk->path->count == PATH_MAX_STEPS || node->path_number == number)
        return NULL;
    node->path_number = number;
    walk->path->steps[walk->path->count++] = (struct step){node, edge, walk->depth};
    if (node->kind == DISASSEMBLY_CALL)
        return enter(walk, node);
    if (node->kind == DISASSEMBLY_RETURN)
        return walk->depth ? leave(walk) : NULL;
    if (node->kind == DISASSEMBLY_JUMP && node->call && walk->depth)
        return entry_of_callee(walk, node);
    return node->edges[edge].to;
}

static struct walk start_walk(struct flows *flows, struct path *path) {
    path->count = 0;
    return (struct walk){flows, path, .frames = {{.number = ++flows->path_count}}};
}

bool path_around_loop(struct flows *flows, struct flow_node *branch, struct path *path) {
    if (usual_edge(branch) != 1)
        return false;
    struct walk walk = start_walk(flows, path);
    struct flow_node *node = branch;
    do
        node = take_step(&walk, node);
    while (node && node != branch);
    return node && !walk.depth;
}

bool path_to_return(struct flows *flows, struct flow_node *start, struct path *path) {
    struct walk walk = start_walk(flows, path);
    struct flow_node *node = start;
    while (node && (walk.depth || node->kind != DISASSEMBLY_RETURN))
        node = take_step(&walk, node);
    return node && path->count;
}

/* Whatever follows the path into its busiest junction has come all the way round from there,
 * unless it joined the path at another. */
uint64_t path_certain_turns(const struct path *path) {
    uint64_t all_joining = 0, most_joining = 0, turns = 0;
    const struct flow_edge *edge = &path->steps[0].node->edges[path->steps[0].edge];
    for (size_t i = 1; i <= path->count; i++) {
        const struct step *step = &path->steps[i % path->count];
        if (step->depth)
            continue;
        uint64_t joining =
            flow_less(flow_less(step->node->executions, step->node->spins), edge->least);
        all_joining += joining;
        if (joining >= most_joining) {
            most_joining = joining;
            turns = edge->least;
        }
        edge = &step->node->edges[step->edge];
    }
    return flow_less(turns, all_joining - most_joining);
}

uint64_t path_likely_turns(const struct path *path) {
    uint64_t turns = UINT64_MAX;
    for (const struct step *step = path->steps; step < path->steps + path->count; step++)
        if (!step->depth && step->node->edges[step->edge].least < turns)
            turns = step->node->edges[step->edge].least;
    return turns;
}

void path_take_turns(const struct path *path, uint64_t turns) {
    for (const struct step *step = path->steps; step < path->steps + path->count; step++) {
        if (step->depth)
            continue;
        struct flow_edge *edge = &step->node->edges[step->edge];
        step->node->spins += turns;
        edge->least = flow_less(edge->least, turns);
        edge->most = flow_less(edge->most, turns);
    }
}
