/* Tiny programs whose event counts follow from their construction, to hold the simulator and the
 * real counters to. Each repeats one round a given number of times, and exits with status 0. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum host_kernel {
    KERNEL_LOOP,      /* a round calls one function, and costs HOST_LOOP_ROUND */
    KERNEL_MULTIPLY,  /* a round takes KERNEL_MULTIPLY_CYCLES, on any core */
    KERNEL_COIN_TOSS, /* a round has one branch that goes either way at random */
    KERNEL_SCATTER,   /* a round reads a line that has long left L1 */
    KERNEL_PAGES,     /* a round reads the next of KERNEL_PAGE_COUNT pages, in a scrambled order */
    KERNEL_FLUSH,     /* a round reads a line that it has flushed from every cache */
};

enum { KERNEL_MULTIPLY_CYCLES = 48, KERNEL_PAGE_COUNT = 1 << 15 };

struct kernel_cost {
    unsigned instructions, branches, conditional_branches, indirect_branches, reads, writes;
};

extern const struct kernel_cost HOST_LOOP_ROUND, HOST_LOOP_START_AND_END;

/* A whole static executable. */
struct kernel_image {
    size_t size;
    uint64_t function_address, function_offset; /* of the one that KERNEL_LOOP calls */
    unsigned char bytes[2048];
};

void host_kernel_build(enum host_kernel kernel, uint64_t rounds, struct kernel_image *image);
