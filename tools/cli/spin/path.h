/* The usual way through some code: at each branch the more frequent edge, and through each call. */
#pragma once

#include "tools/cli/spin/flow.h"

/* A longer turn of a loop is taken to be work. */
enum { PATH_MAX_STEPS = 600 };

struct step {
    struct flow_node *node;
    uint8_t edge;  /* the index of the one that the path takes */
    uint8_t depth; /* of calls; 0 in the function where the path begins */
};

struct path {
    size_t count;
    struct step steps[PATH_MAX_STEPS];
};

/* These return false if there is no such path, or if it holds another loop. */

/* One turn of the loop that a backward branch closes. */
bool path_around_loop(struct flows *flows, struct flow_node *branch, struct path *path);
/* From an instruction to its function's return. */
bool path_to_return(struct flows *flows, struct flow_node *start, struct path *path);

/* How many times a loop's path was certainly followed from end to end. */
uint64_t path_certain_turns(const struct path *path);
/* How many times it can have been, by its rarest edge. */
uint64_t path_likely_turns(const struct path *path);

/* Counts turns as spin-waiting, and takes them out of the graph, so that the next path found is
 * another way round the loop. */
void path_take_turns(const struct path *path, uint64_t turns);
