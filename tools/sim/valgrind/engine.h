/* --cpu=valgrind: counts as Valgrind does, and simulates its caches and predictors.
 *
 * With sim.has_valgrind_models these functions take the place of simulate.h and of the timing
 * model, for both the fast engine and the traced one. */
#pragma once

#include "tools/sim/valgrind/sharing.h"

void valgrind_thread_init(struct isa_thread *cpu);

/* Amends the descriptions. Returns what one execution adds to the first word of the totals. */
uint64_t valgrind_describe(const struct isa_block *decoded, struct record_instruction *described);
/* Adds the probes to the plan, or makes the block traced if probes cannot do its work. Returns its
 * tool_data. */
void *valgrind_plan(const struct isa_block *decoded, const struct record_instruction *described,
                    uint32_t first_row, struct isa_block_plan *plan);
void valgrind_plan_edge(const struct vm_transfer *transfer, const struct vm_block *to,
                        struct vm_edge_plan *plan);

/* These go around each stay in generated code, which works on copies of the clock and the branch
 * history. The first also fetches the block's first line, as an edge would. */
void valgrind_enter_code(struct isa_thread *cpu, const struct vm_block *block);

static inline void valgrind_left_code(struct isa_thread *cpu) {
    sharing_keep_time(sim_thread(cpu));
    cpu->filters.plain.models->history = cpu->filters.plain.history;
}

/* Counts and simulates what generated code has not, up to this instruction: all of a traced block,
 * and the ending of any other. The transfer is NULL after a fault. */
void valgrind_finish_block(struct sim_thread *self, const struct vm_block *block, unsigned last,
                           const struct vm_transfer *transfer);
/* Counts the passes of a string instruction, where there are no models. */
void valgrind_count_string(struct sim_thread *self, const struct vm_block *block);
