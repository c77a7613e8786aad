/* What the loop in kernel_code.S costs. */
#include "isa/host/kernels.h"

const struct kernel_cost HOST_LOOP_ROUND = {.instructions = 7,
                                            .branches = 4,
                                            .conditional_branches = 1,
                                            .indirect_branches = 1,
                                            .reads = 2,
                                            .writes = 2};
const struct kernel_cost HOST_LOOP_START_AND_END = {.instructions = 5, .reads = 1};
