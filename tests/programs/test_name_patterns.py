"""Patterns find a function under every name that the compiler and the linker gave it."""
import json

import pytest

from harness import BUILD, need, only_on

CLONES = """
    volatile long sink;
    struct job { long n, unused; };
    __attribute__((noinline)) static void solve(const struct job *job, int step) {
        for (long i = 0; i < job->n; i += step)
            sink++;
    }
    int main(int argc, char **argv) { struct job job = {1000 * argc}; solve(&job, 1); return 0; }
"""
# What gcc makes when it splits a function: main calls the part both directly and through the rest.
SPLIT = """
    volatile long sink;
    __attribute__((noipa)) void part(void) __asm__("solve.part.0");
    void part(void) { for (int i = 0; i < 1000; i++) sink++; }
    __attribute__((noipa)) void solve(void) { part(); sink++; }
    int main(void) { solve(); part(); return 0; }
"""
FOLDED = """
    volatile long sink;
    namespace io {
    __attribute__((noipa)) void read_all(int n) { for (int i = 0; i < n; i++) sink++; }
    __attribute__((noipa)) void write_all(int n) { for (int i = 0; i < n; i++) sink++; }
    }
    int main() { io::write_all(1000); }
"""


@pytest.fixture
def count(profile):
    return lambda *command, **options: profile("--model=count", *command, **options)


def rows(result):
    return [row["function"] for row in json.loads(result.stdout)["rows"]]


@pytest.mark.parametrize("suffix", [".c", ".cpp"])
def test_pattern_matches_a_clone(count, simprof, build_guest, suffix):
    program = build_guest(CLONES, suffix=suffix)
    whole = count(program)
    [name] = [name for name in whole.self_cost if name.startswith("solve")]
    assert ".constprop" in name or ".isra" in name
    assert rows(simprof("report", "--json", "--function=s?lve", whole.path)) == [name]
    result = count("--toggle-collect=solve", program)
    assert result.totals["Ir"] == whole.self_cost[name]["Ir"] > 1000
    assert "matched" not in result.result.stderr


def test_function_that_calls_its_clone_toggles_and_dumps_once(count, build_guest, tmp_path):
    program = build_guest(SPLIT)
    costs = count(program).self_cost
    part = costs["solve.part.0"]["Ir"]
    assert count("--toggle-collect=solve", program).totals["Ir"] == costs["solve"]["Ir"] + part
    assert count("--toggle-collect=solve.part.0", program).totals["Ir"] == part
    count("--dump-after=solve", program)
    assert len(list(tmp_path.glob("profile.out.*"))) == 2


@only_on("x86_64")
def test_pattern_matches_the_copies_for_each_processor(count, build_guest):
    result = count("--toggle-collect=solve", build_guest("""
        volatile long sink;
        __attribute__((target_clones("avx2", "default"))) void solve(void) {
            for (int i = 0; i < 1000; i++)
                sink++;
        }
        int main(void) { solve(); return 0; }
    """))
    assert result.self_cost["solve.avx2"]["Ir"] + result.self_cost["solve.default"]["Ir"] > 1000


def test_region_is_no_clone(count, build_guest):
    result = count("--toggle-collect=phase", build_guest("""
        #include <simprof.h>
        int main(void) { SIMPROF_REGION_BEGIN("phase.part.1"); SIMPROF_REGION_END("phase.part.1"); }
    """, f"-I{BUILD}/include"))
    assert "matched --toggle-collect=phase;" in result.result.stderr


def test_pattern_matches_a_name_that_the_linker_folded(count, simprof, build_guest):
    need("ld.gold")
    program = build_guest(FOLDED, "-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=all",
                          suffix=".cpp")
    result = count("--toggle-collect=io::write_all", program)
    assert result.totals["Ir"] == result.self_cost["io::read_all(int)"]["Ir"] > 1000

    report = simprof("report", "--json", "--function=write_all", result.path)
    assert rows(report) == ["io::read_all(int)"]
    assert "io::write_all(int) shares its code with io::read_all(int)" in report.stderr
    assert "io::read_all(int)" in simprof("annotate", "write_all", result.path).stdout


def test_each_pattern_that_matches_nothing_gets_the_nearest_names(count, build_guest):
    result = count("--toggle-collect=main", "--toggle-collect=io::raed_all",
                   "--dump-after=write_all", "--zero-before=qqqqqqqq",
                   build_guest(FOLDED, suffix=".cpp"))
    start = "simprof: no function or region matched "
    assert [line.removeprefix(start) for line in result.result.stderr.splitlines()
            if line.startswith(start)] == [
        "--toggle-collect=io::raed_all; did you mean io::read_all(int)?",
        "--dump-after=write_all; did you mean io::write_all(int)?",
        "--zero-before=qqqqqqqq; a function that was inlined has no calls to match"]


def test_filter_that_matches_nothing_gets_the_nearest_names(count, simprof, build_guest):
    path = count(build_guest(CLONES)).path
    for words in (["report", "--function=sovle", path], ["diff", "--function=sovle", path, path],
                  ["annotate", "sovle", path]):
        assert simprof(*words, check=False).stderr.endswith("; did you mean solve?\n")
    assert "did you mean" not in simprof("report", "--function=solve", "--object=x/y", path).stderr
