"""Hot code that only counts runs in trees (vm/code/tree.h). No count may show that."""
import os
import platform
import re
import signal
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import SIMPROF, run, wait_until
from regions_support import instructions_of, spinning
from test_engines import costs

COUNT = ["-q", "--model=count", "--inline=no"]
# The rounds of the guest's loop after which it has been laid out.
WARM = {"usual": ([], 1_000_000), "stressed": (["--stress-layout"], 20_000)}


@pytest.fixture
def guest(build_guest):
    return build_guest("programs/trees/surprises.c", "-pthread")


@pytest.mark.parametrize("way", WARM)
def test_the_hot_loop_has_routes_and_inlined_calls(profile, guest, way):
    if platform.machine() != "x86_64":
        pytest.skip("only x86-64 has trees")
    options, rounds = WARM[way]
    printed = profile(*COUNT, *options, guest, "routes", rounds).result.stdout
    routes, calls = map(int, re.fullmatch(r"(\d+) routes, (\d+) calls\n", printed).groups())
    assert routes > calls >= 3


@pytest.mark.parametrize("case", ["recursion", "longjmp", "targets", "faults", "crash", "signals",
                                  "kill", "threads", "fork"])
def test_surprises_count_as_in_the_reference_engine(profile, guest, case):
    status = {"crash": -signal.SIGSEGV, "kill": -signal.SIGKILL}.get(case, 0)
    for options, rounds in WARM.values():
        in_trees, reference = (profile(*COUNT, "--repeatable", *way, guest, case, rounds,
                                       check=False) for way in (options, ["--engine=reference"]))
        assert in_trees.result.returncode in (status, 128 - status if status else 0)
        assert in_trees.result.stderr == reference.result.stderr
        assert in_trees.calls["outer", "inner"] > rounds
        assert costs(in_trees) == costs(reference)


def test_totals_without_a_call_graph_are_those_of_the_profile(profile, guest):
    command = [guest, "faults", WARM["usual"][1]]
    totals = profile(*COUNT, "--repeatable", *command).totals
    printed = run(SIMPROF, "stat", "--repeatable", "--model=count", "-x,", "-e",
                  "instructions,stores", *command).stderr
    assert re.findall(r"^\d+", printed, re.MULTILINE) == [str(totals["Ir"]), str(totals["Dw"])]


@pytest.mark.parametrize("event", ["instructions", "branches"])
def test_samples_and_their_stacks_fall_where_the_reference_engine_has_them(guest, event):
    def sampled(*options):
        run(SIMPROF, "record", "--repeatable", "--model=count", *options, "-g", "-e", event, "-c",
            100003, guest, "targets", 3 * WARM["usual"][1] // 2)
        return re.findall(r"^\s+[0-9a-f]+ \S+|^$", run(SIMPROF, "script").stdout, re.MULTILINE)
    in_trees = sampled()
    assert sum(" inner" in frame for frame in in_trees) > 5
    assert in_trees == sampled("--engine=reference")


def check_against_progress(parsed, least, most):
    """A tree counts a few rounds at once, so that many may be missing."""
    rounds = parsed.calls["rounds", "outer"]
    assert least - 8 <= rounds <= most + 1
    return rounds


def test_a_running_loop_can_be_read_and_killed(simprof, guest):
    def progress():
        return int.from_bytes(Path("progress").read_bytes()[:8], "little")
    warm = WARM["usual"][1]
    with spinning(SIMPROF, *COUNT, "-o", "out", guest, "spin", warm) as process:
        pid = int(re.match(r"PID (\d+)", simprof("control", process.pid).stdout)[1])
        wait_until(lambda: instructions_of(pid) > 60 * warm)
        before = progress()
        simprof("control", "--dump", pid)
        read = check_against_progress(Profile("out.1"), before, progress())
        os.kill(pid, signal.SIGKILL)
        process.wait()
    parts = [Profile("out.1"), Profile("out")]
    check_against_progress(parts[1], progress() - read, progress() - read)
    # Every call of inner runs the same instructions.
    each, = {round(part.self_cost["inner"]["Ir"] / part.calls["outer", "inner"]) for part in parts
             if part.calls["outer", "inner"] > 1000}
    calls = sum(part.calls["outer", "inner"] for part in parts)
    assert abs(calls - progress()) <= 8
    for cost in (sum(part.self_cost["inner"]["Ir"] for part in parts),
                 sum(part.call_cost["outer", "inner"]["Ir"] for part in parts)):
        assert abs(cost - each * calls) <= each


PLUGIN = "long step(long x) { return x * FACTOR EXTRA; }\n"
HOST = """
#include "tests/guests/check.h"
#include <dlfcn.h>
__attribute__((noipa)) long loop(long (*step)(long)) {
    long sum = 0;
    for (long i = 0; i < 3000000; i++)
        sum += step(i);
    return sum;
}
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW);
        long (*step)(long) = dlsym(plugin, "step");
        printf("%p %ld\\n", step, loop(step));
        CHECK(dlclose(plugin) == 0);
    }
}
"""


def test_an_inlined_function_is_forgotten_with_its_library(profile, build_guest):
    plugins = [build_guest(PLUGIN, "-shared", "-fPIC", f"-DFACTOR={factor}", f"-DEXTRA={extra}")
               for factor, extra in ((3, ""), (1001, "/ 7"))]
    command = [build_guest(HOST, "-ldl"), *plugins, plugins[0]]
    parsed = profile(*COUNT, *command)
    addresses, sums = zip(*map(str.split, parsed.result.stdout.splitlines()))
    assert len(set(addresses)) == 1
    assert list(sums) == run(*command).stdout.split()[1::2]
    assert parsed.calls["loop", "step"] == 9_000_000
    assert parsed.call_cost["loop", "step"]["Ir"] == parsed.self_cost["step"]["Ir"]
