"""Arm's own kinds of code, held to single-stepping and followed through their stubs."""
import pytest

from harness import HOST_FLAGS
from host import need_kernel
from random_program import Writer
from test_stubs import LIBRARY_CALLS
from test_validate import ONLY_STEPS, Validation


@pytest.mark.parametrize("seed", range(4))
def test_random_program_counts_as_single_stepping_does(build_guest, seed):
    need_kernel("ptrace")
    source = Writer(seed, has_faults=seed % 2 == 1, has_exclusives=False, rounds=2).program()
    # Without the checksum of its memory, which would take most of the steps.
    program = build_guest(source.replace("b.ne round", "b.ne round; mov x0, 0; mov x8, 93; svc 0"),
                          "-nostdlib", "-static", "-g0", suffix=".s")
    Validation(*ONLY_STEPS, program).assert_steps_match()


@pytest.mark.parametrize("flags", [
    "-mbranch-protection=standard -no-pie -Wl,-z,force-bti", "-Wl,-z,pac-plt",
    "-no-pie -Wl,-z,force-bti,-z,pac-plt"])
def test_library_calls_skip_stubs_with_landing_pads_and_signatures(profile, build_guest, flags):
    if "pac-plt" in flags and "paca" in HOST_FLAGS:
        pytest.skip("the C library does not sign the slots of a PLT")
    result = profile("--model=count", build_guest(LIBRARY_CALLS, *flags.split()))
    assert result.callers("rand") == {"main": 100}
    assert not [callee for _, callee in result.calls if "@plt" in callee]


FAR_CALL = """
volatile long sink;
__attribute__((noipa, section(".far"))) void far(void) { sink++; }
int main(void) { for (int i = 0; i < 100; i++) far(); }
"""


def test_a_call_through_a_veneer_goes_from_caller_to_callee(profile, build_guest):
    program = build_guest(FAR_CALL, "-no-pie", "-Wl,--section-start=.far=0x20000000")
    assert b"veneer" in program.read_bytes()
    assert profile("--model=count", program).callers("far") == {"main": 100}
