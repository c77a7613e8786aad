/* The table of named events, and finding one by name or by code.
 *
 * Where vendors disagree on what a generic event means, the table follows Intel. */
#include "reports/named_event.h"

#include "reports/base/array.h"
#include "reports/base/spelling.h"

#include <linux/perf_event.h>
#include <string.h>
#include <strings.h>

_Static_assert(QUANTITY_COUNT <= 64, "a set of quantities is one word");

#define E(event) QUANTITY_BIT(EVENT_##event)
#define Q(quantity) QUANTITY_BIT(QUANTITY_##quantity)
#define HARDWARE(code) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##code
#define SOFTWARE(code) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##code
#define CACHE(cache, operation, result)                                                         \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16
#define OWN NAMED_NO_TYPE, 0

#define L1_MISSES (E(I1MR) | E(D1MR) | E(D1MW))
#define L2_MISSES (E(L2_FETCH_MISSES) | E(L2_READ_MISSES) | E(L2_WRITE_MISSES))
#define TIMED (E(RETIRING) | E(BAD_SPECULATION) | E(FRONT_END) | E(MEMORY_BOUND) | E(CORE_BOUND))

/* clang-format off */
const struct named_event named_events[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), NAMED_SIMULATED, E(CYCLES),
     "core cycles in user mode"},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS), NAMED_SIMULATED, E(IR),
     "instructions retired in user mode"},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), NAMED_SIMULATED,
     E(BRANCHES), "jumps, calls and returns"},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES), NAMED_SIMULATED, E(BCM) | E(BIM),
     "mispredicted conditional and indirect branches"},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES), NAMED_SIMULATED, L2_MISSES,
     "requests that reach the last-level cache"},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES), NAMED_SIMULATED, E(ILMR) | E(DLMR) | E(DLMW),
     "requests that miss the last-level cache"},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), NAMED_SIMULATED, E(CYCLES),
     "the same as cycles: the simulated clock is steady"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
     NAMED_SHARE, E(FRONT_END), "cycles waiting for instructions"},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
     NAMED_SHARE, E(MEMORY_BOUND) | E(CORE_BOUND), "cycles waiting for memory, ports or results"},

    {"L1-dcache-loads", NULL, CACHE(L1D, READ, ACCESS), NAMED_SIMULATED, E(DR), "data reads"},
    {"L1-dcache-load-misses", NULL, CACHE(L1D, READ, MISS), NAMED_SIMULATED, E(D1MR),
     "data reads that miss L1"},
    {"L1-dcache-stores", NULL, CACHE(L1D, WRITE, ACCESS), NAMED_SIMULATED, E(DW), "data writes"},
    {"L1-dcache-store-misses", NULL, CACHE(L1D, WRITE, MISS), NAMED_SIMULATED, E(D1MW),
     "data writes that miss L1"},
    {"L1-dcache-replacements", NULL, OWN, NAMED_SIMULATED, E(D1MR) | E(D1MW),
     "data reads and writes that miss L1"},
    {"L1-icache-loads", NULL, CACHE(L1I, READ, ACCESS), NAMED_SIMULATED, E(IR),
     "instruction fetches, one for each instruction"},
    {"L1-icache-load-misses", NULL, CACHE(L1I, READ, MISS), NAMED_SIMULATED, E(I1MR),
     "instruction fetches that miss L1"},
    {"L2-references", NULL, OWN, NAMED_SIMULATED, L1_MISSES, "requests that reach L2"},
    {"L2-misses", NULL, OWN, NAMED_SIMULATED, L2_MISSES, "requests that miss L2"},
    {"L2-loads", NULL, OWN, NAMED_SIMULATED, E(D1MR), "data reads that reach L2"},
    {"L2-load-misses", NULL, OWN, NAMED_SIMULATED, E(L2_READ_MISSES), "data reads that miss L2"},
    {"L2-stores", NULL, OWN, NAMED_SIMULATED, E(D1MW), "data writes that reach L2"},
    {"L2-store-misses", NULL, OWN, NAMED_SIMULATED, E(L2_WRITE_MISSES),
     "data writes that miss L2"},
    {"L2-fetch-misses", NULL, OWN, NAMED_SIMULATED, E(L2_FETCH_MISSES),
     "instruction fetches that miss L2"},
    {"LLC-loads", NULL, CACHE(LL, READ, ACCESS), NAMED_SIMULATED, E(L2_READ_MISSES),
     "data reads that reach the last-level cache"},
    {"LLC-load-misses", NULL, CACHE(LL, READ, MISS), NAMED_SIMULATED, E(DLMR),
     "data reads that miss the last-level cache"},
    {"LLC-stores", NULL, CACHE(LL, WRITE, ACCESS), NAMED_SIMULATED, E(L2_WRITE_MISSES),
     "data writes that reach the last-level cache"},
    {"LLC-store-misses", NULL, CACHE(LL, WRITE, MISS), NAMED_SIMULATED, E(DLMW),
     "data writes that miss the last-level cache"},
    {"LLC-fetch-misses", NULL, OWN, NAMED_SIMULATED, E(ILMR),
     "instruction fetches that miss the last-level cache"},
    {"coherence-transfers", "Coh", OWN, NAMED_SIMULATED, E(COH),
     "lines taken from another thread's cache; up to twice as slow"},
    {"dTLB-loads", NULL, CACHE(DTLB, READ, ACCESS), NAMED_SIMULATED, E(DR), "data reads"},
    {"dTLB-load-misses", NULL, CACHE(DTLB, READ, MISS), NAMED_SIMULATED, E(DTLB_READ_MISSES),
     "page walks for data reads"},
    {"dTLB-stores", NULL, CACHE(DTLB, WRITE, ACCESS), NAMED_SIMULATED, E(DW), "data writes"},
    {"dTLB-store-misses", NULL, CACHE(DTLB, WRITE, MISS), NAMED_SIMULATED, E(DTLB_WRITE_MISSES),
     "page walks for data writes"},
    {"iTLB-loads", NULL, CACHE(ITLB, READ, ACCESS), NAMED_SIMULATED, E(IR),
     "instruction fetches, one for each instruction"},
    {"iTLB-load-misses", NULL, CACHE(ITLB, READ, MISS), NAMED_SIMULATED, E(ITLB_MISSES),
     "page walks for instructions"},
    {"branch-loads", NULL, CACHE(BPU, READ, ACCESS), NAMED_SIMULATED, E(BRANCHES),
     "the same as branches"},
    {"branch-load-misses", NULL, CACHE(BPU, READ, MISS), NAMED_SIMULATED, E(BCM) | E(BIM),
     "the same as branch-misses"},

    {"conditional-branches", NULL, OWN, NAMED_SIMULATED, E(BC), "conditional branches"},
    {"conditional-branch-misses", NULL, OWN, NAMED_SIMULATED, E(BCM),
     "mispredicted conditional branches"},
    {"indirect-branches", NULL, OWN, NAMED_SIMULATED, E(BI), "indirect jumps and calls"},
    {"indirect-branch-misses", NULL, OWN, NAMED_SIMULATED, E(BIM),
     "mispredicted indirect jumps and calls"},

    {"loads", NULL, OWN, NAMED_SIMULATED, E(DR), "data reads"},
    {"stores", NULL, OWN, NAMED_SIMULATED, E(DW), "data writes"},
    {"mem-loads", NULL, OWN, NAMED_SIMULATED, E(DR),
     "data reads; samples carry address, source and latency"},
    {"mem-stores", NULL, OWN, NAMED_SIMULATED, E(DW),
     "data writes; samples carry address, source and latency"},
    {"mem-accesses", NULL, OWN, NAMED_SIMULATED, E(DR) | E(DW), "data reads and writes"},
    {"int-instructions", "integer", OWN, NAMED_SIMULATED, E(INTEGER), "integer instructions"},
    {"fp-instructions", "scalar-fp", OWN, NAMED_SIMULATED, E(SCALAR_FLOAT),
     "scalar floating-point instructions"},
    {"vector-instructions", "vector", OWN, NAMED_SIMULATED, E(VECTOR), "vector instructions"},
    {"flops", "fp-operations", OWN, NAMED_SIMULATED, E(FLOPS),
     "floating-point operations; a fused multiply-add is two"},
    {"atomics", NULL, OWN, NAMED_SIMULATED, E(ATOMICS), "atomic instructions"},
    {"syscalls", NULL, OWN, NAMED_SIMULATED, E(SYSCALLS), "system calls"},

    {"topdown-retiring", NULL, OWN, NAMED_SHARE, E(RETIRING), "cycles spent retiring"},
    {"topdown-bad-spec", NULL, OWN, NAMED_SHARE, E(BAD_SPECULATION),
     "cycles lost to mispredictions"},
    {"topdown-fe-bound", NULL, OWN, NAMED_SHARE, E(FRONT_END), "cycles waiting for instructions"},
    {"topdown-be-bound", NULL, OWN, NAMED_SHARE, E(MEMORY_BOUND) | E(CORE_BOUND),
     "cycles waiting for memory, ports or results"},
    {"topdown-mem-bound", NULL, OWN, NAMED_SHARE, E(MEMORY_BOUND), "cycles waiting for memory"},
    {"topdown-core-bound", NULL, OWN, NAMED_SHARE, E(CORE_BOUND),
     "cycles waiting for ports or results"},

    {"task-clock", NULL, SOFTWARE(TASK_CLOCK), NAMED_REAL, Q(CPU_TIME), "time on a CPU"},
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK), NAMED_REAL, Q(CPU_TIME), "time on a CPU"},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), NAMED_REAL,
     Q(MINOR_FAULTS) | Q(MAJOR_FAULTS), "page faults"},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), NAMED_REAL, Q(MINOR_FAULTS),
     "page faults served from memory"},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), NAMED_REAL, Q(MAJOR_FAULTS),
     "page faults that waited for a disk"},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), NAMED_REAL, Q(CONTEXT_SWITCHES),
     "times that a thread left its CPU"},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), NAMED_REAL, Q(MIGRATIONS),
     "times that a thread moved to another CPU"},
    {"duration_time", NULL, OWN, NAMED_REAL, Q(ELAPSED), "time elapsed"},
    {"user_time", NULL, OWN, NAMED_REAL, Q(USER_TIME), "time on a CPU in user mode"},
    {"system_time", NULL, OWN, NAMED_REAL, Q(SYSTEM_TIME), "time on a CPU in the kernel"},

    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES), NAMED_UNSUPPORTED, 0, "cycles of the bus clock"},
    {"L1-dcache-prefetches", NULL, CACHE(L1D, PREFETCH, ACCESS), NAMED_UNSUPPORTED, 0,
     "prefetches into L1"},
    {"L1-dcache-prefetch-misses", NULL, CACHE(L1D, PREFETCH, MISS), NAMED_UNSUPPORTED, 0,
     "prefetches that miss L1"},
    {"LLC-prefetches", NULL, CACHE(LL, PREFETCH, ACCESS), NAMED_UNSUPPORTED, 0,
     "prefetches into the last-level cache"},
    {"LLC-prefetch-misses", NULL, CACHE(LL, PREFETCH, MISS), NAMED_UNSUPPORTED, 0,
     "prefetches that miss the last-level cache"},
    {"node-loads", NULL, CACHE(NODE, READ, ACCESS), NAMED_UNSUPPORTED, 0, "reads from memory"},
    {"node-load-misses", NULL, CACHE(NODE, READ, MISS), NAMED_UNSUPPORTED, 0,
     "reads from another NUMA node"},
    {"node-stores", NULL, CACHE(NODE, WRITE, ACCESS), NAMED_UNSUPPORTED, 0, "writes to memory"},
    {"node-store-misses", NULL, CACHE(NODE, WRITE, MISS), NAMED_UNSUPPORTED, 0,
     "writes to another NUMA node"},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), NAMED_UNSUPPORTED, 0,
     "unaligned accesses that the kernel completed"},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), NAMED_UNSUPPORTED, 0,
     "instructions that the kernel emulated"},
    {0},
};
/* clang-format on */

const struct named_event *named_event_by_code(uint32_t type, uint64_t config) {
    for (const struct named_event *named = named_events; named->name; named++)
        if (named->type == type && named->config == config && type != NAMED_NO_TYPE)
            return named;
    return NULL;
}

/* Each list is indexed by the kernel's code and holds the words that perf takes for it. */
static const char *const CACHE_WORDS[] = {"L1-dcache l1-d l1d L1-data",
                                          "L1-icache l1-i l1i L1-instruction",
                                          "LLC",
                                          "dTLB d-tlb Data-TLB",
                                          "iTLB i-tlb Instruction-TLB",
                                          "branch bpu btb bpc",
                                          "node",
                                          NULL};
static const char *const OPERATION_WORDS[] = {
    "load loads read", "store stores write",
    "prefetch prefetches speculative-read speculative-load", NULL};
static const char *const RESULT_WORDS[] = {"refs reference ops access", "misses miss", NULL};

/* Takes one of the words off the front of a dashed name. Returns its code, or -1. */
static int take_word(const char **name, const char *const lists[]) {
    for (int code = 0; lists[code]; code++) {
        for (const char *word = lists[code]; *word; word += strspn(word, " ")) {
            size_t size = strcspn(word, " ");
            if (!strncasecmp(*name, word, size) && (!(*name)[size] || (*name)[size] == '-')) {
                *name += size + ((*name)[size] && (*name)[size + 1]);
                return code;
            }
            word += size;
        }
    }
    return -1;
}

static const struct named_event *find_cache_event(const char *name) {
    int cache = take_word(&name, CACHE_WORDS);
    int result = take_word(&name, RESULT_WORDS);
    int operation = take_word(&name, OPERATION_WORDS);
    if (result < 0)
        result = take_word(&name, RESULT_WORDS);
    if (cache < 0 || *name)
        return NULL;
    return named_event_by_code(PERF_TYPE_HW_CACHE,
                               cache | (operation < 0 ? 0 : operation << 8) | (result > 0) << 16);
}

static const struct named_event *find_profile_event(const char *name) {
#define EVENT_NAME(id, name, meaning) name,
    static const char *const names[] = {CODE_EVENTS(EVENT_NAME)};
#undef EVENT_NAME
    for (int event = 0; event < CODE_EVENT_COUNT; event++)
        for (const struct named_event *named = named_events; named->name; named++)
            if (named->parts == QUANTITY_BIT(event) && !strcmp(name, names[event]))
                return named;
    return NULL;
}

const struct named_event *named_event_find(const char *name) {
    for (const struct named_event *named = named_events; named->name; named++)
        if (!strcasecmp(name, named->name) || (named->alias && !strcasecmp(name, named->alias)))
            return named;
    const struct named_event *named = find_cache_event(name);
    return named ? named : find_profile_event(name);
}

const char *named_event_nearest(const char *name) {
    /* The kernel's constants, such as PERF_COUNT_HW_INSTRUCTIONS, are the same names with
     * prefixes. */
    static const char *const prefixes[] = {"PERF_", "COUNT_", "HW_", "SW_"};
    for (size_t i = 0; i < LENGTH_OF(prefixes); i++)
        if (!strncasecmp(name, prefixes[i], strlen(prefixes[i])))
            name += strlen(prefixes[i]);

    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (const struct named_event *named = named_events; named->name; named++) {
        const char *const spellings[] = {named->name, named->alias};
        for (int i = 0; i < 2 && spellings[i] && named->kind != NAMED_UNSUPPORTED; i++) {
            size_t distance = spelling_distance(name, spellings[i]);
            /* An abbreviation counts as one typing error, however much it leaves out. */
            if (distance > 1 && strlen(name) >= 3 && !strncasecmp(name, spellings[i], strlen(name)))
                distance = 1;
            if (distance < least) {
                least = distance;
                nearest = named->name;
            }
        }
    }
    return nearest;
}

static uint64_t sum_of(const struct quantities *quantities, uint64_t bits) {
    uint64_t sum = 0;
    for (; bits; bits &= bits - 1)
        sum += quantities->of[__builtin_ctzll(bits)];
    return sum;
}

uint64_t named_event_value(const struct named_event *named, const struct quantities *quantities) {
    uint64_t sum = sum_of(quantities, named->parts);
    if (named->kind != NAMED_SHARE || !sum)
        return sum;
    return (uint64_t)((unsigned __int128)sum * quantities->of[EVENT_CYCLES] /
                      sum_of(quantities, TIMED));
}

uint64_t named_event_needs(const struct named_event *named) {
    return named->kind == NAMED_SHARE ? TIMED | E(CYCLES) : named->parts;
}

enum model quantities_model(uint64_t bits) {
    uint64_t counted = E(IR) | E(DR) | E(DW) | E(BC) | E(BI) | E(SYSCALLS) | QUANTITIES_MIX;
    return bits & QUANTITIES_SIMULATED & ~counted ? MODEL_SIM : MODEL_COUNT;
}

void quantities_add(struct quantities *sum, const struct quantities *more) {
    for (int i = 0; i < QUANTITY_COUNT; i++)
        sum->of[i] += more->of[i];
}

struct quantities quantities_since(const struct quantities *now, const struct quantities *earlier) {
    struct quantities added;
    for (int i = 0; i < QUANTITY_COUNT; i++)
        added.of[i] = now->of[i] > earlier->of[i] ? now->of[i] - earlier->of[i] : 0;
    return added;
}
