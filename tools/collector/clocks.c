/* Compares the processor's counter with the kernel's clock, while timing bursts of work whose
 * length in cycles is known; see clocks.h. */
#include "tools/collector/clocks.h"

#include "isa/host/clock.h"
#include "reports/events.h"
#include "tools/host/monotonic.h"

#include <sched.h>

enum { BURSTS = 24, ROUNDS_PER_BURST = 256, ATTEMPTS = 4 };

#define FIXED_POINT_ONE 0x1p32

struct moment {
    uint64_t counter, ns;
};

/* An interrupt between the two readings would put them apart, so the closest pair is kept. */
static struct moment read_both(void) {
    struct moment best = {0};
    uint64_t least_gap = UINT64_MAX;
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t before = host_clock_counter(), ns = monotonic_ns();
        uint64_t gap = host_clock_counter() - before;
        if (gap < least_gap) {
            least_gap = gap;
            best = (struct moment){before + gap / 2, ns};
        }
    }
    return best;
}

uint64_t clocks_start(struct run_clock *clock, uint32_t megahertz) {
    struct moment start = read_both();
    uint64_t shortest_burst = UINT64_MAX, shortest_gap = UINT64_MAX;
    for (unsigned burst = 0; burst < BURSTS; burst++) {
        uint64_t earlier = host_clock_counter(), before = host_clock_counter();
        host_clock_spin(ROUNDS_PER_BURST);
        uint64_t periods = host_clock_counter() - before;
        shortest_burst = periods < shortest_burst ? periods : shortest_burst;
        shortest_gap = before - earlier < shortest_gap ? before - earlier : shortest_gap;
    }
    struct moment end = read_both();
    double ns_per_period = (double)(end.ns - start.ns) / (double)(end.counter - start.counter);
    double ns_per_cycle = megahertz ? 1000.0 / megahertz
                                    : ns_per_period * (double)shortest_burst /
                                          (HOST_CLOCK_CYCLES_PER_ROUND * ROUNDS_PER_BURST);
    cpu_set_t cores;
    *clock = (struct run_clock){
        .origin = start.counter,
        .ns_per_period = (uint64_t)(ns_per_period * FIXED_POINT_ONE),
        .ns_per_tick = (uint64_t)(ns_per_cycle / TICKS_PER_CYCLE * FIXED_POINT_ONE),
        .call_overhead_ns = (uint32_t)(ns_per_period * (double)shortest_gap),
        .core_count = sched_getaffinity(0, sizeof cores, &cores) ? CPU_SETSIZE : CPU_COUNT(&cores)};
    return start.ns;
}
