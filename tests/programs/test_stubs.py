"""Calls through PLT stubs, retpolines and return thunks go from their caller to their callee."""
from pathlib import Path

import pytest

from harness import ARCH, MODELS, need, only_on

LIBRARY_CALLS = """
#include <stdlib.h>
#include <string.h>
volatile long sink;
char *volatile text = "7";
__attribute__((noipa)) long tail(const char *text) { return strtol(text, NULL, 10); }
int main(void) {
    for (int i = 0; i < 100; i++) { sink += rand(); sink += tail(text); sink += strlen(text); }
}
"""

LAZY, NOW = "-Wl,-z,lazy", "-Wl,-z,now"
OWN_SEGMENT = "-no-pie -Wl,--section-start=.text=0x800000"
OWN_LAYOUTS = {
    "x86_64": [f"-fcf-protection -Wl,-z,ibtplt {LAZY}",
               f"-fuse-ld=lld -fcf-protection -Wl,-z,force-ibt {LAZY}",
               f"-fuse-ld=lld -Wl,-z,retpolineplt {LAZY}",
               f"-fuse-ld=lld -Wl,-z,retpolineplt {NOW}"],
    "aarch64": []}


@pytest.mark.parametrize("flags", [
    LAZY, NOW, f"-fno-plt {NOW}", f"-no-pie -fno-pie {NOW}", "-static",
    f"{OWN_SEGMENT} {LAZY}", f"{OWN_SEGMENT} {NOW}",
    f"-fuse-ld=gold {LAZY}", f"-fuse-ld=mold {LAZY}", f"-fuse-ld=mold {NOW}",
    "-fuse-ld=mold -static", f"-fuse-ld=lld {LAZY}", "-fuse-ld=lld -static",
    *OWN_LAYOUTS[ARCH]])
def test_library_calls_skip_the_stubs(profile, build_guest, flags):
    if flags.startswith("-fuse-ld="):
        need("ld." + flags.split()[0].removeprefix("-fuse-ld="))
    result = profile("--model=count", build_guest(LIBRARY_CALLS, *flags.split()))
    assert result.callers("rand") == {"main": 100}
    for function, part in ("tail", "strto"), ("main", "strlen"):
        assert sum(count for (caller, callee), count in result.calls.items()
                   if caller == function and part in callee) >= 100
    assert not [callee for _, callee in result.calls if "@plt" in callee or "$plt" in callee]
    if LAZY in flags:
        assert sum(count for (caller, callee), count in result.calls.items()
                   if caller == "main" and callee != "tail") == 202  # the resolver, once for each
        # Arm's slots and mold's lead straight to the header.
        assert ARCH == "aarch64" or "mold" in flags or 0 < result.self_cost["rand@plt"]["Ir"] <= 6
    else:
        for function in "main", "tail", "rand":
            assert result.incoming(function) == result.inclusive(function), function


INDIRECT_CALLS = """
#define FUNCTION __attribute__((noinline))
volatile long sink;
FUNCTION void short_one(void) { sink++; }
FUNCTION void long_one(void) { for (int i = 0; i < 10; i++) sink += i; }
void (*volatile table[])(void) = {short_one, long_one};
FUNCTION void calls(void) { table[0](); table[1](); sink++; }
FUNCTION void jumps(void) { sink++; table[1](); }
FUNCTION long interprets(void) {
    static void *volatile steps[] = {&&add, &&add, &&end};
    long i = 0;
    goto *steps[i];
add:
    sink++;
    goto *steps[++i];
end:
    return i;
}
int main(void) {
    for (int i = 0; i < 20000; i++) { calls(); jumps(); sink += interprets(); }
}
"""

THUNKS = ["-mindirect-branch=thunk", "-mindirect-branch=thunk-inline", "-mfunction-return=thunk",
          "-mindirect-branch=thunk-inline -mfunction-return=thunk-inline",
          "-mindirect-branch=thunk -mfunction-return=thunk", "-mretpoline"]


@pytest.fixture
def with_thunks(build_guest):
    return lambda flags: build_guest(INDIRECT_CALLS, "-fcf-protection=none", *flags.split(),
                                     compiler="clang" if flags == "-mretpoline" else "gcc")


@only_on("x86_64")
@pytest.mark.parametrize("flags", THUNKS)
def test_calls_through_thunks_are_kept(profile, with_thunks, flags):
    program = with_thunks(flags)
    for model in MODELS:
        result = profile(f"--model={model}", program)
        assert result.callers("short_one") == {"calls": 20000}
        assert result.callers("long_one") == {"calls": 20000, "jumps": 20000}
        assert result.callers("interprets") == result.callers("jumps") == {"main": 20000}
        assert not [name for name in result.self_cost if "thunk_" in name or "retpoline" in name]
        for function in "main", "calls", "jumps", "interprets", "long_one":
            assert result.incoming(function)["Ir"] == result.inclusive(function)["Ir"], function


@only_on("x86_64")
def test_a_thunk_counts_as_what_it_runs(profile, with_thunks):
    """A retpoline is a call, a store and a return that is never predicted."""
    plain = profile(with_thunks("")).self_cost["calls"]
    guarded = profile(with_thunks("-mindirect-branch=thunk")).self_cost["calls"]
    calls = 2 * 20000
    assert (plain["Bi"], guarded["Bi"]) == (calls, 0)
    assert guarded["Ir"] - plain["Ir"] == 3 * calls
    assert guarded["Dw"] - plain["Dw"] == 2 * calls
    assert guarded["Cycles"] - plain["Cycles"] > 10 * calls


@only_on("x86_64")
def test_stacks_charge_thunks_to_their_callers(profile, with_thunks):
    profile("--model=count", "--folded=stacks", "--stack-rate=1000000",
            with_thunks("-mindirect-branch=thunk -mfunction-return=thunk"))
    stacks = Path("stacks").read_text()
    assert "main;calls;long_one " in stacks and "main;jumps;long_one " in stacks
    assert "_thunk" not in stacks
