"""The command's AArch64 half: stepping, the kernel's PMU, Arm's events and pinned CPUs."""
import re
from pathlib import Path

import pytest

from harness import HOST_FLAGS, SIMPROF, known_count, need, run
from host import features_of, need_cpu, need_kernel
from perf_tools import counts
from test_validate import NO_TRAPS, ONLY_STEPS, Validation

RECURSION = "aarch64/counts/recursion.S"

CONTENDING_THREADS = """
#include <pthread.h>
#include <stdio.h>
static long narrow;
static __int128 wide;
static void *add(void *unused) {
    for (int i = 0; i < 150; i++) {
        __atomic_fetch_add(&narrow, 1, __ATOMIC_SEQ_CST);
        __sync_fetch_and_add(&wide, ((__int128)1 << 64) + 2);
    }
    return unused;
}
int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, add, NULL);
    add(NULL);
    pthread_join(other, NULL);
    FILE *out = fopen("sums", "a");
    fprintf(out, "%ld %ld %ld\\n", narrow, (long)(wide >> 64), (long)wide);
}
"""

BREAKS_ONCE = """
#include <signal.h>
#include <ucontext.h>
static volatile int trapped;
static void pass_over(int number, siginfo_t *info, void *context) {
    ((ucontext_t *)context)->uc_mcontext.pc += 4;
    trapped++;
}
int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = pass_over, .sa_flags = SA_SIGINFO}, 0);
    __asm__ volatile("brk #1" : : : "memory");
    return trapped != 1;
}
"""

SHOWS_IDENTITY = """
#include <stdio.h>
#include <sys/auxv.h>
int main(void) {
    unsigned long id, instructions;
    __asm__("mrs %0, midr_el1; mrs %1, id_aa64isar0_el1" : "=r"(id), "=r"(instructions));
    printf("%lx %lx %d %d\\n", id >> 24, id >> 4 & 0xfff, (instructions >> 20 & 15) == 2,
           !!(getauxval(AT_HWCAP) & HWCAP_ATOMICS));
}
"""


@pytest.fixture
def real_pmu():
    shown = run(need("perf"), "stat", "-x,", "-e", "instructions:u", "true", check=False).stderr
    if not re.match(r"[1-9]\d*,", shown):
        pytest.skip("the kernel refuses instructions: it has no PMU")


def test_stepped_exclusives_lose_no_update(build_guest):
    need_kernel("ptrace")
    program = build_guest(CONTENDING_THREADS, "-pthread", "-static", "-mno-outline-atomics")
    assert Validation("-r", 1, *ONLY_STEPS, program).row("instructions", "single-step")["reference"]
    sums = Path("sums").read_text().splitlines()
    assert len(sums) >= 2 and set(sums) == {"300 300 600"}


def test_stepping_delivers_the_programs_own_trap(build_guest):
    need_kernel("ptrace")
    Validation("-r", 1, *ONLY_STEPS, build_guest(BREAKS_ONCE, "-static")).assert_steps_match()


@pytest.mark.parametrize("cpu", ["host", "armv8-a"])
def test_stepping_shows_the_c_library_the_simulated_cpu(build_guest, cpu):
    need_kernel("ptrace")
    program = build_guest(SHOWS_IDENTITY, "-static")
    Validation("-r", 1, f"--cpu={cpu}", *ONLY_STEPS, program).assert_steps_match()


def test_instructions_equal_the_pmus_less_page_faults(real_pmu, build_guest, profile):
    """QEMU counts an instruction that faults and is run again twice. Hardware counts it once."""
    program = build_guest(RECURSION, "-nostdlib", "-static")
    shown = run("perf", "stat", "-x,", "-e", "instructions:u,page-faults:u", program).stderr
    native = counts(shown)
    surplus = native["instructions:u"] - profile("--model=count", program).totals["Ir"]
    assert 0 <= surplus <= native["page-faults:u"]


def test_validate_agrees_with_the_pmu(real_pmu):
    row = Validation("-r", 2, *NO_TRAPS, "ls", "-l", "/usr").row("instructions", "pmu")
    assert row["verdict"] == "agree" and row["reference"] > 100000


def test_common_events_go_by_name_and_by_code(build_guest):
    spellings = {"instructions": ["inst_retired", "r8", "armv8_pmuv3_0/event=0x8/"],
                 "loads": ["ld_spec", "LD_RETIRED", "r70", "armv8_pmuv3/ld_spec/"],
                 "stores": ["st_spec", "r71"], "cycles": ["cpu_cycles", "r11"],
                 "branches": ["br_retired"]}
    events = ",".join(name for plain, others in spellings.items() for name in [plain, *others])
    program = build_guest(RECURSION, "-nostdlib", "-static")
    found = counts(run(SIMPROF, "stat", "-x,", "-e", events, program).stderr)
    assert found["instructions"] == known_count(RECURSION)
    for plain, others in spellings.items():
        assert found[plain] > 0 and {found[name] for name in others} == {found[plain]}
    refused = run(SIMPROF, "stat", "-e", "op_spec", program, check=False)
    assert refused.returncode == 125 and "has no event for op_spec" in refused.stderr


def test_a_guests_own_perf_counts_common_events(real_pmu, simprof, build_guest):
    """perf asks for a code as a raw event, and for a name through the PMU's own type."""
    program = build_guest(RECURSION, "-nostdlib", "-static")
    shown = simprof("run", "-q", "--model=count", need("perf"), "stat", "-x,", "-e",
                    "r8,inst_retired", program)
    assert list(counts(shown.stderr).values()) == [known_count(RECURSION)] * 2


@pytest.mark.parametrize("cpu, shown", [("armv8-a", "41 d07 0 0"), ("neoverse-n1", "41 d0c 1 1")])
def test_a_pinned_cpu_is_what_programs_see(profile, build_guest, cpu, shown):
    need_cpu(cpu)
    assert profile(f"--cpu={cpu}", build_guest(SHOWS_IDENTITY, "-static")).result.stdout == (
        f"{shown}\n")


def test_the_list_says_which_cpus_cannot_run_here(simprof):
    rows = dict(re.findall(r"(?m)^([a-z]\S+) +(.*)", simprof("--cpu=list").stdout))
    for cpu in "armv8-a", "armv8.2-a", "neoverse-n1", "neoverse-v2", "apple-m1":
        assert "not checked against hardware" in rows[cpu]
        assert ("cannot run here" in rows[cpu]) == bool(features_of(cpu) - HOST_FLAGS)
