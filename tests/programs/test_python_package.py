"""The Python package, used as a program would use it."""
import ast
import gc
import mmap
import os
import re
import shutil
import subprocess
import sys
import threading

import pytest

from callgrind_file import Profile
from harness import PACKAGE, PYTHON, ROOT, SIMPROF, need, run
from host import need_kernel

sys.path.insert(0, str(PACKAGE))
import simprof as package  # noqa: E402

PROGRAM = """
#include <stdio.h>
__attribute__((noinline)) long leaf(long n) {
    for (int i = 0; i < 1000; i++)
        n = n * 3 + i;
    return n;
}
int main(int argc, char **argv) {
    long n = argc;
    for (int i = 0; i < 700; i++)
        n += leaf(n);
    puts(n ? "done" : "zero");
    return argc - 1;
}
"""


@pytest.fixture
def program(build_guest):
    return build_guest(PROGRAM, "-Wl,-z,now")


def under_simprof(source, *options):
    """Runs Python code under simprof, and returns the value that it prints."""
    result = run(SIMPROF, "run", "-q", *options, PYTHON, "-c", "import simprof\n" + source,
                 env={**os.environ, "PYTHONPATH": str(PACKAGE)})
    return ast.literal_eval(result.stdout)


def test_run_gives_totals_functions_and_calls(program):
    profile = package.run([program, "x"], model="count", output="100%p.out", capture_output=True)
    assert (profile.result.returncode, profile.result.stdout) == (1, b"done\n")
    expected = Profile("100%p.out")
    assert profile.totals == dict(expected.totals)
    leaf, main = profile.functions[0], profile.function("main")
    assert (leaf.name, leaf.object, leaf.calls) == ("leaf", str(program), 700)
    assert leaf.self_cost == dict(expected.self_cost["leaf"]) | {
        event: 0 for event in profile.totals if not expected.self_cost["leaf"][event]}
    assert leaf.callers == [(main, leaf, 700, leaf.inclusive_cost)]
    assert main.inclusive_cost["Ir"] == expected.inclusive("main")["Ir"]
    assert profile.samples == []
    assert package.load("100%p.out", "100%p.out").function("leaf").calls == 1400


def test_run_gives_samples(program):
    profile = package.run([program], sample="instructions", period=10000, stdout=subprocess.PIPE)
    assert os.listdir() == []
    assert profile.functions[0].name == "leaf"
    assert sum(sample.period for sample in profile.samples) == profile.totals["instructions"]
    stacks = [sample.stack for sample in profile.samples if sample.stack[0].function == "leaf"]
    assert len(stacks) > 200
    assert {(stack[1].function, stack[1].line) for stack in stacks} == {("main", 11)}


def test_mistakes_raise(program, monkeypatch):
    with pytest.raises(package.SimprofError, match="no-such-command"):
        package.run(["no-such-command"], capture_output=True)
    with pytest.raises(subprocess.CalledProcessError):
        package.run([program, "x"], check=True, capture_output=True, output="old.out")
    with pytest.raises(package.SimprofError, match="model"):
        package.run([program], model="best", capture_output=True, output="old.out")
    with pytest.raises(package.SimprofError, match="missing.out"):
        package.load("missing.out")
    with pytest.raises(ValueError, match="list"):
        package.run("ls -l")
    with pytest.raises(ValueError, match="'instructions'"):
        package.Counters("instrucions")
    monkeypatch.setenv("SIMPROF", "/nonexistent")
    with pytest.raises(package.SimprofError, match="SIMPROF"):
        package.load("old.out")


def test_counters_count_this_thread_under_simprof():
    small, large, cycles, parts, total = under_simprof("""
import threading
def measure(n):
    other = threading.Thread(target=sum, args=(range(1000000),))
    with simprof.Counters("instructions", "cycles") as c:
        other.start()
        sum(range(n))
        other.join()
    return c
measure(1)
with simprof.Counters("instructions") as c:
    parts = [interval["instructions"] for interval in c.intervals(0.001, 3)]
parts.append(c.interval()["instructions"])
print((measure(100000)["instructions"], measure(200000)["instructions"], measure(1)["cycles"],
       parts, c["instructions"]))
""")
    assert large / small == pytest.approx(2, rel=0.05)
    assert cycles > 0
    assert len(parts) == 4 and min(parts) > 0 and sum(parts) == total


def test_counters_count_other_threads_and_processes_under_simprof():
    by_thread, tid, of_child = under_simprof("""
import subprocess, sys, threading
go = threading.Event()
thread = threading.Thread(target=lambda: go.wait() and sum(range(300000)))
thread.start()
with simprof.Counters("instructions", tids=[thread.native_id]) as threads:
    go.set()
    thread.join()
child = subprocess.Popen([sys.executable, "-c", "print(flush=True); input(); sum(range(3000000))"],
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE)
child.stdout.readline()
with simprof.Counters("instructions", pids=[child.pid]) as process:
    child.communicate(b"go\\n")
print((threads.by_thread(), thread.native_id, process["instructions"]))
""", "--model=count")
    assert list(by_thread) == [tid]
    assert of_child / by_thread[tid]["instructions"] == pytest.approx(10, rel=0.1)


def test_real_counters_count_or_say_why_not():
    gc.collect()  # or it might close what earlier tests left open, in the middle of this one
    descriptors = os.listdir("/proc/self/fd")
    try:
        with package.Counters("task-clock", "instructions") as counters:
            sum(range(100000))
    except package.CountersUnavailable as error:
        assert "under simprof" in str(error)
    else:
        assert counters["instructions"] > 100000
    assert os.listdir("/proc/self/fd") == descriptors


def test_the_kernels_counters_follow_the_chosen_thread():
    need_kernel("task-clock")
    go = threading.Event()

    def touch_pages():
        go.wait()
        with mmap.mmap(-1, 5000 * mmap.PAGESIZE) as memory:
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            memory[::mmap.PAGESIZE] = bytes(5000)
    thread = threading.Thread(target=touch_pages, daemon=True)
    thread.start()
    with package.Counters("task-clock", "page-faults", tids=[thread.native_id]) as busy:
        with package.Counters("page-faults") as waiting:
            go.set()
            thread.join()
    assert busy["page-faults"] >= 5000 > waiting["page-faults"] and busy["task-clock"] > 0
    with pytest.raises(ProcessLookupError):
        package.Counters("task-clock", pids=[2**22 + 1]).__enter__()


def test_region_does_nothing_outside_simprof():
    @package.region("decorated")
    def work():
        with package.region("naïve"):
            raise KeyError("passes through")
    with pytest.raises(KeyError, match="passes through"):
        work()
    assert os.listdir() == []


def test_pip_installs_a_typed_package(program, tmp_path):
    pytest.importorskip("pip"), pytest.importorskip("wheel")
    shutil.copytree(ROOT / "tools" / "python", "checkout/tools/python")
    shutil.copytree(ROOT / "isa", "checkout/isa")
    shutil.copy(ROOT / "pyproject.toml", "checkout")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation",
        "--target=site", "./checkout")
    version = run(SIMPROF, "--version").stdout.split()[1]
    assert (tmp_path / "site" / f"simprof-{version}.dist-info").exists()
    (tmp_path / "user.py").write_text(
        f"import simprof\ncalls: str = simprof.run(['{program}']).function('leaf').calls\n"
        "print(calls)\n")
    environment = {"PYTHONPATH": "site", "PATH": f"{SIMPROF.parent}:{os.environ['PATH']}"}
    assert run(sys.executable, "user.py", env=environment).stdout == "done\n700\n"
    counting = "import simprof\nwith simprof.Counters('instructions') as c: pass\n"
    counted = run(SIMPROF, "-q", sys.executable, "-c", counting + "print(c['instructions'])",
                  env=environment)
    assert int(counted.stdout) > 0
    verdict = run(need("mypy"), "user.py", env=environment, check=False).stdout
    assert 'has type "int", variable has type "str"' in verdict


@pytest.mark.parametrize("example", re.findall(
    r"```python\n(.*?)```", (ROOT / "docs" / "scripting.md").read_text(), re.DOTALL), ids=len)
def test_examples_of_the_manual_run(example):
    prefix = [] if "simprof.run" in example else [SIMPROF, "-q"]
    result = run(*prefix, PYTHON, "-c", example, env={**os.environ, "PYTHONPATH": str(PACKAGE)})
    assert result.stderr == ""
