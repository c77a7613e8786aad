"""--model=fast: exact counts stay exact, and estimates stay close to those of --model=sim."""
import json
import signal
from collections import Counter

import pytest

from callgrind_file import Profile
from harness import PLAIN_CPU, PYTHON, SIMPROF, only_on, run, write
from perf_tools import counts, real_perf, samples
from random_program import Writer

EXACT = ["Ir", "Dr", "Dw", "Bc", "Bi", "Syscalls"]
STRESSED = ["--model=fast", "--stress-bursts"]
NOTICE = "--model=fast has estimated"
# A pinned CPU with a small L3, so that short programs have misses of capacity.
SMALL_CPU = f"base = {PLAIN_CPU}\nl2 = 256K 8\nl3 = 4M 16\n"

# Each phase is long enough to span many gaps, and the first outlasts the full simulation.
PHASES = """
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#define FUNCTION __attribute__((noipa))
enum { LARGE = 4 << 20, SMALL = 128 << 10 };
FUNCTION uint64_t idle(void) {
    uint64_t sum = 0;
    for (int i = 0; i < 25000000; i++) sum += sum >> 3 ^ i;
    return sum;
}
FUNCTION uint64_t sweep(const uint64_t *words, long count) {
    uint64_t sum = 0;
    for (long i = 0; i < count; i += 4) sum += words[i] ^ sum >> 5;
    return sum;
}
FUNCTION uint64_t over_large(const uint64_t *words) { return sweep(words, LARGE) + 1; }
FUNCTION uint64_t over_small(const uint64_t *words) {
    uint64_t sum = 0;
    for (int i = 0; i < LARGE / SMALL; i++) sum += sweep(words, SMALL);
    return sum;
}
FUNCTION uint64_t gamble(uint64_t state) {
    static __thread volatile long heads;
    for (int i = 0; i < 400000; i++)
        if ((state = state * 6364136223846793005 + 1) >> 63) heads++;
    return state;
}
FUNCTION void fill(uint64_t *words) { for (long i = 0; i < LARGE; i++) words[i] = i * i; }
FUNCTION void *work(void *unused) {
    uint64_t sum = idle(), *words = aligned_alloc(1 << 16, 8 * LARGE);
    madvise(words, 8 * LARGE, MADV_NOHUGEPAGE); /* or some kernels would have hardly any faults */
    fill(words);
    for (int round = 0; round < 12; round++)
        sum += over_large(words) + over_small(words) + gamble(round);
    return (void *)sum;
}
int main(int argc, char **argv) {
    pthread_t other;
    if (argc > 1 && !strcmp(argv[1], "threads")) pthread_create(&other, NULL, work, NULL);
    work(NULL);
    if (argc > 1 && !strcmp(argv[1], "threads")) pthread_join(other, NULL);
    if (argc > 1 && !strcmp(argv[1], "kill")) raise(SIGKILL);
}
"""


@pytest.fixture(scope="module")
def phases(build_guest):
    return build_guest(PHASES, "-O1", "-pthread", "-Wl,-z,now")


@pytest.fixture(scope="module")
def profiled(phases, tmp_path_factory):
    """profiled(model, *arguments) is a profile of the phases, made once."""
    folder, made = tmp_path_factory.mktemp("fast"), {}
    write(folder / "small.cpu", SMALL_CPU)

    def profile_once(model, *arguments):
        if (model, *arguments) not in made:
            result = run(SIMPROF, f"--model={model}", "--cpu=small.cpu", "-o", "out", phases,
                         *arguments, cwd=folder, check=False)
            made[(model, *arguments)] = parsed = Profile(folder / "out")
            parsed.result = result
        return made[(model, *arguments)]
    return profile_once


def exact(costs):
    return {key: [cost[event] for event in EXACT] for key, cost in costs.items() if cost["Ir"]}


def assert_counted_alike(first, second):
    assert exact(first.address_cost) == exact(second.address_cost)
    assert exact(first.call_cost) == exact(second.call_cost)
    assert first.calls == second.calls


@pytest.mark.parametrize("way", [[], ["--stress-layout"], ["--code-cache=1"]])
@pytest.mark.parametrize("seed", range(4))
def test_random_program_is_counted_exactly(profile, build_guest, seed, way):
    source = Writer(seed, has_faults=seed % 2 == 1)
    program = build_guest(source.program(), "-nostdlib", "-static", "-g0", suffix=".s")
    counted = profile("-q", "--model=count", program, text=False)
    fast = profile(*STRESSED, *way, program, text=False)
    assert fast.result.stdout == counted.result.stdout
    assert NOTICE.encode() in fast.result.stderr
    assert_counted_alike(fast, counted)


def test_python_lines_are_counted_exactly_and_get_estimates(profile):
    write("script.py", "def shuffle(n):\n    return sorted(i * 7919 % 10007 for i in range(n))\n"
                       "shuffle(60000)\n")
    sim, fast = (profile("-q", *model, "--repeatable", PYTHON, "-S", "script.py")
                 for model in (["--model=sim"], STRESSED))
    assert exact(fast.line_cost) == exact(sim.line_cost)
    assert fast.calls == sim.calls
    for event in "Cycles", "Bcm", "D1mr":
        assert 0.5 < fast.incoming("shuffle")[event] / sim.incoming("shuffle")[event] < 3, event
    assert fast.self_cost["shuffle.<locals>.<genexpr>"]["Cycles"] > 60000 * 10


def test_a_short_run_is_simulated_in_full(profile):
    sim, fast = (profile(f"--model={model}", "--repeatable", "sort", __file__)
                 for model in ("sim", "fast"))
    assert fast.address_cost == sim.address_cost and fast.totals["Bcm"]
    assert NOTICE not in fast.result.stderr


def test_equal_runs_get_equal_estimates(profile):
    first, second = (profile("-q", *STRESSED, "--repeatable", "gzip", "-c", __file__, text=False)
                     for _ in range(2))
    assert first.address_cost == second.address_cost


@pytest.mark.parametrize("arguments", [[], ["threads"]])
def test_estimates_are_close_to_the_full_simulation(profiled, arguments):
    sim, fast = profiled("sim", *arguments), profiled("fast", *arguments)
    assert fast.totals["Cycles"] == pytest.approx(sim.totals["Cycles"], rel=0.1)
    for function, event in [("sweep", "D1mr"), ("sweep", "DLmr"), ("fill", "DLmw"),
                            ("gamble", "Bcm"), ("gamble", "Cycles"), ("fill", "Faults")]:
        assert fast.self_cost[function][event] == pytest.approx(
            sim.self_cost[function][event], rel=0.25), (function, event)


def test_last_level_misses_go_to_the_caller_that_has_them(profiled):
    """Both callers run the same loop equally often, so no rate of that loop could tell."""
    fast = profiled("fast")
    assert fast.incoming("over_large")["DLmr"] > 10 * fast.incoming("over_small")["DLmr"]
    assert fast.incoming("over_large")["Cycles"] > 1.2 * fast.incoming("over_small")["Cycles"]


WALKS = """
#include <stdlib.h>
#define FUNCTION __attribute__((noipa))
enum { LINES = 1 << 18 };
FUNCTION long walk(long (*lines)[8]) {
    long at = 0;
    for (long i = 0; i < LINES; i++) at = lines[at][0];
    return at;
}
FUNCTION long in_order(long (*lines)[8]) { return walk(lines) + 1; }
FUNCTION long at_random(long (*lines)[8]) { return walk(lines) + 2; }
int main(void) {
    long (*ordered)[8] = calloc(LINES, 64), (*shuffled)[8] = calloc(LINES, 64);
    for (long i = 0; i < 2000000; i++) __asm__ volatile(".rept 58; nop; .endr");
    for (long i = 0; i < LINES; i++)
        ordered[i][0] = (i + 1) % LINES, shuffled[i][0] = (i * 1103515245 + 12345) % LINES;
    for (int round = 0; round < 12; round++) in_order(ordered), at_random(shuffled);
}
"""


def test_a_load_is_priced_by_how_it_goes_through_memory(profile, build_guest):
    """The one load misses on every line for both callers, but only one can be prefetched for."""
    write("small.cpu", SMALL_CPU)
    fast, detail = (profile("-q", f"--model={model}", "--cpu=small.cpu", build_guest(WALKS))
                    for model in ("fast", "detail"))
    assert detail.incoming("at_random")["Cycles"] > 5 * detail.incoming("in_order")["Cycles"]
    for caller in "in_order", "at_random":
        assert fast.incoming(caller)["DLmr"] == pytest.approx(detail.incoming(caller)["DLmr"],
                                                              rel=0.1)
        assert fast.incoming(caller)["Cycles"] == pytest.approx(
            detail.incoming(caller)["Cycles"], abs=0.08 * detail.totals["Cycles"])


def test_a_page_table_that_only_a_gap_has_used_is_cold(profile, build_guest):
    """Each page is read once in order, which gaps mostly hide, and then once at random."""
    program = build_guest("""
    #include <sys/mman.h>
    enum { PAGES = 1 << 17, WORDS = 512 };
    __attribute__((noipa)) long visit(long (*pages)[WORDS], long at) {
        for (long i = 0; i < PAGES; i++) {
            at = (at * 1103515245 + 12345 + pages[at][i % 64 * 8]) & (PAGES - 1);
            __asm__ volatile(".rept 20; nop; .endr");
        }
        return at;
    }
    int main(void) {
        long (*pages)[WORDS] =
            mmap(0, PAGES * sizeof *pages, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(pages, PAGES * sizeof *pages, MADV_NOHUGEPAGE);
        for (long i = 0; i < 2000000; i++) __asm__ volatile(".rept 58; nop; .endr");
        for (long i = 0; i < PAGES; i++) (void)*(volatile long *)pages[i];
        return visit(pages, 0) < 0;
    }""")
    write("small.cpu", SMALL_CPU + "cold_walk_latency = 300\n")
    fast, detail = (profile("-q", f"--model={model}", "--cpu=small.cpu", program).incoming("visit")
                    for model in ("fast", "detail"))
    assert fast["Cycles"] == pytest.approx(detail["Cycles"], rel=0.08)


@pytest.mark.parametrize("arguments", [[], ["kill"]])
def test_every_estimate_adds_up(profiled, arguments):
    fast = profiled("fast", *arguments)
    assert fast.result.returncode in ((-signal.SIGKILL, 137) if arguments else (0,))
    assert "wrote into simprof's memory" not in fast.result.stderr
    for function in "work", "over_large", "sweep", "gamble":
        into, spent = fast.incoming(function), fast.inclusive(function)
        for rounded in "Cycles", "Time":
            assert into.pop(rounded) == pytest.approx(spent.pop(rounded), rel=0.001)
        assert into == spent, function


@only_on("x86_64")
def test_registers_that_a_gap_has_yet_to_store_survive_a_probe_and_a_fault(profile, build_guest):
    """The first load misses L2 every time, so that gaps follow it. The second faults."""
    write("small.cpu", SMALL_CPU)
    program = build_guest(r"""
    #define _GNU_SOURCE
    #include <signal.h>
    #include <ucontext.h>
    static long lines[1 << 16][8], seen;
    static void skip(int number, siginfo_t *info, void *context) {
        greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
        seen = registers[REG_R8] + registers[REG_R9] + registers[REG_R10] + registers[REG_R11];
        registers[REG_RIP] += 3;
    }
    int main(void) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = skip, .sa_flags = SA_SIGINFO}, 0);
        for (long i = 1; i < 400000; i++) {
            long sum;
            __asm__ volatile(".irp reg, r8, r9, r10, r11; mov %1, %%\\reg; .endr; mov (%2), %0;"
                             ".irp reg, r8, r9, r10, r11; add %1, %%\\reg; .endr; cmp (%%rdx), %0;"
                             ".irp reg, r8, r9, r10, r11; add %%\\reg, %0; .endr"
                             : "=&a"(sum)
                             : "r"(i), "r"(lines[i % (1 << 16)]), "d"(i % 64 ? lines : 0)
                             : "r8", "r9", "r10", "r11", "memory");
            if (sum != 8 * i || (i % 64 == 0 && seen != 8 * i)) return 1;
        }
    }""", "-O1")
    fast = profile(*STRESSED, "--cpu=small.cpu", program)
    assert NOTICE in fast.result.stderr and fast.result.returncode == 0


@only_on("x86_64")
def test_cycles_survive_a_fault_while_the_program_has_their_register(profile, build_guest):
    program = build_guest(r"""
    #define _GNU_SOURCE
    #include <signal.h>
    #include <ucontext.h>
    static void skip(int number, siginfo_t *info, void *context) {
        ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 3;
    }
    __attribute__((noipa)) long faulty(void) {
        long kept;
        __asm__ volatile("mov $1, %%r8; shl $40, %%r8; mov (%%r8), %%r8; mov %%r8, %0"
                         : "=r"(kept) :: "r8");
        return kept;
    }
    __attribute__((noipa)) void busy(void) { for (volatile int i = 0; i < 2000; i++); }
    int main(void) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = skip, .sa_flags = SA_SIGINFO}, 0);
        for (int i = 0; i < 1000; i++) {
            busy();
            if (faulty() != 1L << 40) return 1;
        }
    }""", "-O1")
    fast = profile(*STRESSED, program)
    assert NOTICE in fast.result.stderr
    assert 0 < fast.incoming("faulty")["Cycles"] < fast.totals["Cycles"] / 10
    assert fast.incoming("busy")["Cycles"] == pytest.approx(fast.inclusive("busy")["Cycles"], 0.001)


def test_no_instruction_misses_more_often_than_it_runs(profile):
    fast = profile("-q", *STRESSED, "--python=no", PYTHON, "-S", "-c", "import json, re, decimal")
    for cost in fast.address_cost.values():
        if cost["Dr"] <= 2 * cost["Ir"] and cost["Dw"] <= 2 * cost["Ir"]:  # no string
            assert cost["DLmr"] <= cost["D1mr"] <= cost["Dr"] and cost["Bcm"] <= cost["Bc"], cost


def test_outputs_say_what_is_estimated(profiled):
    fast = profiled("fast")
    assert NOTICE in fast.result.stderr
    assert "event: D1mr : L1 data read misses, estimated from bursts\n" in fast.text
    assert "event: Dr : Data reads\n" in fast.text
    write("out", fast.text)
    assert NOTICE in run(SIMPROF, "report", "out").stdout
    assert NOTICE in json.loads(run(SIMPROF, "report", "--json", "out").stdout)["notices"][0]


def test_stat_gives_the_totals_of_a_profile(profiled, phases):
    write("small.cpu", SMALL_CPU)
    result = run(SIMPROF, "stat", "-x,", "--model=fast", "--cpu=small.cpu",
                 "-e", "instructions,cycles,branch-misses", phases)
    found, totals = counts(result.stderr), profiled("sim").totals
    assert NOTICE in result.stderr
    assert found["instructions"] == pytest.approx(totals["Ir"], rel=1e-4)
    assert found["cycles"] == pytest.approx(totals["Cycles"], rel=0.1)
    assert found["branch-misses"] == pytest.approx(totals["Bcm"], rel=0.15)


@pytest.mark.parametrize("event, column, period", [
    ("cycles", "Cycles", 400009), ("branch-misses", "Bcm", 4001),
    ("LLC-load-misses", "DLmr", 4001)])
def test_samples_fall_where_the_profile_has_the_events(profiled, phases, event, column, period):
    real_perf()
    write("small.cpu", SMALL_CPU)
    run(SIMPROF, "record", "--model=fast", "--cpu=small.cpu", "-e", event, "-c", period, phases)
    found, sim = Counter(), profiled("sim")
    for sample in samples():
        found[sample.stack[0][1]] += sample.period
    for function in "idle", "sweep", "gamble":
        assert abs(found[function] - sim.self_cost[function][column]) < 0.12 * sim.totals[column]


@pytest.mark.parametrize("command, words", [
    ("record --model=fast -d true", "-d needs --model=sim"),
    ("run --model=fast --data true", "--model=sim"),
    ("run --model=fast --cpu=valgrind true", "cannot run --model=fast")])
def test_what_bursts_cannot_give_is_refused(command, words):
    result = run(SIMPROF, *command.split(), check=False)
    assert result.returncode == 125 and words in result.stderr


def test_the_summary_offers_it_after_a_long_run_only(profile, build_guest):
    program = build_guest("""
        #include <stdlib.h>
        int main(int argc, char **argv) {
            for (long i = atol(argv[1]); i; i--) __asm__ volatile(".rept 58; nop; .endr");
        }""")
    assert "--model=fast" not in profile(program, 1000).result.stderr
    assert "--model=fast" in profile(program, 51_000_000).result.stderr
