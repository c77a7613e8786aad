"""A pinned CPU saves only the register state that it advertises, whatever the host has."""
import pytest

from harness import HOST_FLAGS, MODELS, run
from host import need_cpu

# The xsave area, and the state in a signal frame.
SIZES = {"x86-64-v2": "0 512", "x86-64-v3": "832 832", "valgrind": "832 832", "skylake": "832 832",
         "icelake": "2688 2688"}


@pytest.fixture
def command(build_guest):
    if "avx2" not in HOST_FLAGS:
        pytest.skip("this CPU has no AVX2")
    return [build_guest("programs/repeatable/saved_state.c"), int("ospke" in HOST_FLAGS)]


@pytest.mark.parametrize("cpu", SIZES)
def test_sizes_are_the_pinned_cpus_own(simprof, command, cpu):
    need_cpu(cpu)
    assert simprof("run", "-o", "out", f"--cpu={cpu}", *command).stdout.strip() == SIZES[cpu]


@pytest.mark.parametrize("mode", [*(f"--model={model}" for model in MODELS), "--engine=reference",
                                  "--stress-signals=200"])
def test_masks_are_clipped_in_every_mode(simprof, command, mode):
    assert simprof("run", "-o", "out", "--repeatable", mode, *command).stdout == "832 832\n"


@pytest.mark.parametrize("model", MODELS)
def test_clipping_leaves_the_flags_for_an_indirect_branch(simprof, command, build_guest, model):
    program = build_guest("""
        static _Alignas(64) char area[4096];
        int main(void) {
            char is_zero;
            __asm__ volatile("lea 1f(%%rip), %%rsi; cmp %%ecx, %%ecx; xsave (%1); jmp *%%rsi;"
                             "1: setz %0"
                             : "=c"(is_zero) : "D"(area), "a"(3), "d"(0) : "rsi", "memory", "cc");
            return !is_zero;
        }""")
    result = simprof("run", "-o", "out", "--repeatable", f"--model={model}", program, check=False)
    assert result.returncode == 0, result.stderr


def test_the_host_is_shown_as_it_is(simprof, command):
    if "amx_tile" in HOST_FLAGS:
        pytest.skip("simprof hides this CPU's tile state")
    assert simprof("run", "-o", "out", *command).stdout == run(*command).stdout
