"""Python functions in the call graph, on every CPython that is installed."""
import ast
import functools
import pstats
import re
import shutil
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import BUILD, PYTHON, ROOT, need, need_module, run, write
from pythons import each_version, headers_of, python_functions

NESTING = ROOT / "tests/python/nesting.py"
every_python = pytest.mark.parametrize("python", list(each_version()))


def script(text):
    return write("script.py", text).resolve()


def python_callers(profile, function):
    """The nearest Python functions above one, whatever native code lies between."""
    found, seen, waiting = set(), set(), [function]
    while waiting:
        for caller in profile.callers(waiting.pop()).keys() - seen:
            seen.add(caller)
            found.add(caller) if "[python]" in profile.objects[caller] else waiting.append(caller)
    return found


def qualified_names(node, prefix=""):
    """Yields the first line and the qualified name of each function in a syntax tree."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield from qualified_names(child, f"{prefix}{child.name}.")
        elif isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield min(part.lineno for part in [child, *child.decorator_list]), prefix + child.name
            yield from qualified_names(child, f"{prefix}{child.name}.<locals>.")


@pytest.fixture(scope="module")
def nesting(simprof, tmp_path_factory):
    @functools.cache
    def profile_with(python):
        output = tmp_path_factory.mktemp("nesting") / "profile.out"
        simprof("run", "--model=count", "-o", output, python, "-S", NESTING)
        return Profile(output)
    return profile_with


@every_python
def test_call_counts_agree_with_cprofile(python, nesting):
    run(python, "-S", NESTING, "cprofile.out")
    expected = {line: calls for (file, line, _), (_, calls, *_) in
                pstats.Stats("cprofile.out").stats.items() if file == str(NESTING)}
    names = dict(qualified_names(ast.parse(NESTING.read_bytes())))
    assert names.keys() == expected.keys()
    ours = nesting(python)
    assert ({name: ours.calls_to(name) for name in names.values()}
            == {name: expected[line] for line, name in names.items()})


@every_python
def test_calls_nest(python, nesting):
    profile = nesting(python)
    assert profile.callers("fib") == {"everything": 1, "fib": 464}
    assert profile.callers("is_odd") == {"is_even": 11}
    assert profile.callers("dive") == {"everything": 1, "dive": 5000}
    assert profile.callers("fail") == {"pass_on": 4}
    assert profile.callers("recovered") == {"catch": 4, "Box.__del__": 200}
    assert profile.callers("leaf").items() >= {
        "dive": 1, "numbers": 12, "stubborn": 3, "nap": 6, "clean_up": 4,
        "Box.__init__": 200}.items()
    assert profile.callers("numbers")["delegate"] == 6
    assert profile.callers("nap") == {"worker": 12}
    assert profile.callers("Box.Lid.lift") == {"objects": 100}
    assert profile.callers("Box.Lid.lift.<locals>.hinge") == {"Box.Lid.lift": 100}
    (sorter,) = profile.callers("key")
    assert sorter not in python_functions(profile) and "callbacks" in python_callers(profile, "key")


@every_python
def test_the_interpreter_is_folded_and_costs_add_up(python, nesting):
    profile = nesting(python)
    assert not profile.objects.keys() & {"_PyEval_EvalFrameDefault", "_PyFunction_Vectorcall",
                                         "PyObject_Call", "_PyEval_Vector", "(interpreter)"}
    for function in ["fib", "dive", "fail", "catch", "stubborn", "nap", "key", "Box.double"]:
        inclusive = profile.incoming(function)
        assert 0 < profile.self_cost[function]["Ir"] <= inclusive["Ir"]
        if function in ("fib", "key"):  # what these call is never open already
            assert profile.inclusive(function) == inclusive, function


@pytest.mark.parametrize("python", list(each_version(["3.9", "3.10", "3.11", "3.12"])))
def test_offsets_match_the_headers(python):
    run(need("gcc"), f"-I{ROOT}", f"-I{headers_of(python)}", ROOT / "tests/python/offsets_check.c")
    result = run("./a.out", check=False)
    assert (result.stdout, result.returncode) == ("", 0)


@every_python
def test_lines_are_those_that_a_tracer_sees(python, profile):
    # Long lines and long gaps take the escapes of each format of line table.
    source = script("def work(n):\n"
                    "    total = 0\n"
                    "    for i in range(n):\n"
                    "        total += i\n"
                    f"        total += {' + '.join(['i'] * 200)}\n"
                    "        if i < 0:\n"
                    "            never()\n" + "\n" * 400 +
                    "        total += len([i,\n"
                    "                      len])\n"
                    "    return total\n"
                    "import sys\n"
                    "def trace(frame, event, argument):\n"
                    "    print(frame.f_lineno)\n"
                    "    return trace\n"
                    "sys.settrace(trace if sys.argv[1:] else None)\n"
                    "work(300)\n")
    traced = set(map(int, run(python, "-S", source, "trace").stdout.split()))
    costs = {line: cost["Ir"] for (file, line), cost in
             profile("--model=count", python, "-S", source).line_cost.items()
             if file == str(source) and line <= 410}
    assert costs.keys() == traced == {1, 2, 3, 4, 5, 6, 408, 409, 410}
    assert 60 < costs[5] / costs[4] < 200


@pytest.mark.parametrize("python", [PYTHON, *each_version(["3.9"])])
def test_engines_agree_and_totals_are_the_native_ones(python, profile):
    model = "sim" if python == PYTHON else "count"

    def measure(*options):
        return profile("--repeatable", "--no-windows", f"--model={model}", *options,
                       python, "-BS", NESTING, env={"QUICK": "1"})
    inline, reference = measure(), measure("--engine=reference")
    native = measure("--python=no")
    assert inline.calls == reference.calls
    assert inline.line_cost == reference.line_cost
    assert inline.call_cost == reference.call_cost
    assert inline.totals == native.totals
    assert "fib" in python_functions(inline) and not python_functions(native)
    assert "_PyEval_EvalFrameDefault" in native.objects


@pytest.mark.parametrize("option", ["--code-cache=4M", "--stress-signals=2000", "--stress-layout"])
def test_nothing_is_lost_between_engines_or_to_interruptions(option, profile):
    ours = profile(option, PYTHON, "-S", NESTING, env={"QUICK": "1"})
    assert ours.callers("fib") == {"everything": 1, "fib": 464}
    assert ours.callers("recovered") == {"catch": 4, "Box.__del__": 200}
    assert "(interpreter)" not in ours.objects
    own, inclusive = ours.inclusive("fib"), ours.incoming("fib")
    for event in "Cycles", "Time":
        assert abs(own.pop(event) - inclusive.pop(event)) < 50  # each part is rounded
    assert own == inclusive


def test_threads_and_processes(profile):
    ours = profile("--model=count", PYTHON, "-S", script("""
import multiprocessing, sys, threading
def step(): pass
def in_thread():
    for _ in range(20000): step()
def in_child():
    for _ in range(50): step()
if __name__ == "__main__":
    sys.setswitchinterval(1e-4)
    for method in "fork", "spawn":
        child = multiprocessing.get_context(method).Process(target=in_child)
        child.start()
        child.join()
    threads = [threading.Thread(target=in_thread) for _ in range(3)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
"""))
    assert ours.callers("step") == {"in_thread": 60000, "in_child": 100}
    assert ours.callers("in_thread") == {"Thread.run": 3}
    assert ours.callers("in_child") == {"BaseProcess.run": 2}
    assert ours.inclusive("step") == ours.incoming("step")


def test_a_killed_program_keeps_its_open_calls(profile):
    ours = profile(PYTHON, "-S", script("""
import os
def spin():
    for i in range(100000): pass
    os.kill(os.getpid(), 9)
def outer(): spin()
outer()
"""), check=False)
    assert ours.result.returncode == -9
    assert ours.callers("spin") == {"outer": 1}
    assert ours.call_cost["outer", "spin"]["Ir"] == ours.inclusive("spin")["Ir"] > 2_000_000


@pytest.mark.parametrize("python", [PYTHON, *each_version(["3.9"])])
def test_code_that_reuses_the_memory_of_freed_code(python, profile):
    ours = profile("--model=count", python, "-S", script("""
for i in range(100, 300):
    names = {}
    exec(f"def f{i}(): pass", names)
    for _ in range(i % 3 + 1):
        names[f"f{i}"]()
    names.clear()
"""))
    assert all(ours.calls_to(f"f{i}") == i % 3 + 1 for i in range(100, 300))


def test_greenlets_keep_their_own_frames(profile):
    need_module("greenlet")
    ours = profile("--model=count", PYTHON, script("""
from greenlet import getcurrent, greenlet
def after_ping(): pass
def after_pong(): pass
def pause(): getcurrent().parent.switch()
def ping():
    while True: pause(); after_ping()
def pong():
    while True: pause(); after_pong()
players = [greenlet(ping), greenlet(pong)]
for _ in range(11):
    for player in players: player.switch()
"""))
    assert ours.callers("after_ping") == {"ping": 10}
    assert ours.callers("after_pong") == {"pong": 10}
    assert ours.callers("pause") == {"ping": 11, "pong": 11}


@pytest.mark.parametrize("python", list(each_version(["3.14"])))
def test_a_finaliser_that_the_outermost_frame_runs_is_no_new_greenlet(python, profile):
    ours = profile("--model=count", python, "-Sc", """
import atexit
class Box:
    def __del__(self): sum(range(10000))
def last(): box = Box()
atexit.register(last)
""")
    assert ours.incoming("last")["Ir"] > ours.incoming("Box.__del__")["Ir"] > 100_000
    assert "(interpreter)" not in ours.objects


def test_a_subinterpreter_gives_the_thread_back(profile):
    need_module("_xxsubinterpreters")
    ours = profile("--model=count", PYTHON, "-S", script("""
import _xxsubinterpreters as interpreters
def after(): pass
def outer():
    other = interpreters.create()
    interpreters.run_string(other, "def inner(): pass\\ninner(); inner()")
    interpreters.destroy(other)
    after()
outer()
"""))
    assert ours.calls_to("inner") == 2 and ours.callers("after") == {"outer": 1}


def test_numpy_stays_visible(profile):
    need_module("numpy")
    ours = profile("--model=count", PYTHON, script("""
import numpy
def order(values): values.sort()
order(numpy.sin(numpy.arange(100000)))
"""))
    cost, callee = max((cost["Ir"], callee) for (caller, callee), cost in ours.call_cost.items()
                       if caller == "order")
    assert "_multiarray_umath" in "".join(ours.objects[callee])
    assert cost > 0.99 * ours.call_cost["<module>", "order"]["Ir"]


@pytest.mark.parametrize("python", [Path(PYTHON), *each_version(["3.14"])])
def test_glue_is_found_without_any_symbols(python, profile):
    run(need("objcopy"), "--strip-all", "--remove-section=.note.gnu.build-id", python, "python3")
    ours = profile("--model=count", "./python3", "-S", NESTING,
                   env={"QUICK": "1", "PYTHONHOME": str(python.parents[1])})
    assert ours.callers("numbers")["delegate"] == 6
    assert ours.callers("delegate") == {"generators": 6}
    assert ours.callers("Box.Lid.lift") == {"objects": 100}
    assert ours.callers("_call_with_frames_removed")["_LoaderBasics.exec_module"] > 0


SAMPLED = """
def square(x):
    return x * x
def key(i):
    return square(3 ** (i + 2000)) % 7
sorted(range(300), key=key)
"""


def test_flame_graphs_have_python_frames(simprof):
    simprof("run", "--model=count", "--folded", "stacks", PYTHON, "-S", script(SAMPLED))
    stacks = [line.rsplit(" ", 1) for line in Path("stacks").read_text().splitlines()]
    heaviest = max(stacks, key=lambda stack: int(stack[1]))[0]
    assert re.search(";<module>;.+;key;square;", heaviest)
    assert not any("_PyEval_EvalFrameDefault" in stack for stack, _ in stacks)


@pytest.mark.parametrize("python", [PYTHON, *each_version(["3.14t", "3.15"])])
def test_recordings_name_python_frames(python, simprof):
    source = script("import os; print(os.getpid())" + SAMPLED)
    pid = int(simprof("record", "-g", "--model=count", "-c", 100000, python, "-S", source).stdout)
    try:
        by_perf = shutil.which("perf") and run("perf", "script", check=False).stdout
    finally:
        Path(f"/tmp/perf-{pid}.map").unlink()
    simprof("report", "-o", "sampled.out", "perf.data")
    sampled = Profile("sampled.out")
    assert sampled.callers("square").keys() == {"key"} and "key" in python_functions(sampled)
    assert not by_perf or f"py::square:{source}" in by_perf


SWITCHES = """
#include <simprof.h>
void start(void) { SIMPROF_START(); }
void stop(void) { SIMPROF_STOP(); }
"""
SWITCHED = """
import ctypes, sys
switch = ctypes.PyDLL(sys.argv[1])
def leaf(n): return sum(range(n))
def hidden(): return leaf(3000)
def inner(_):
    hidden()
    switch.start()
    for _ in range(7): leaf(2000)
def outer():
    sorted([1], key=inner)
    for _ in range(5): leaf(2000)
    switch.stop()
for round in range(3):
    scope = {}
    exec(f"def passing{round}(): pass", scope)  # its code's memory is used again
    scope.popitem()[1]()
    outer()
switch.start()
exec("def last(): leaf(10)\\nlast()")
switch.stop()
"""


@every_python
def test_frames_are_found_again_when_instrumentation_comes_on(profile, build_guest, python):
    switches = build_guest(SWITCHES, "-shared", "-fPIC", f"-I{BUILD}/include")
    result = profile("--model=count", "--instr-atstart=no", python, "-S",
                     script(SWITCHED), switches)
    assert result.callers("leaf") == {"inner": 21, "outer": 15, "last": 1}
    assert not {"hidden", "passing0", "passing1", "passing2"} & python_functions(result)
    assert result.inclusive("outer")["Ir"] == pytest.approx(result.totals["Ir"], rel=0.05)


STARTED_DEEP = """
import ctypes, sys
switch = ctypes.PyDLL(sys.argv[1])
def leaf():
    for _ in range(20000): pass
def generator():
    switch.start()
    for _ in range(4): yield leaf()
def deep(levels): return deep(levels - 1) if levels else list(generator())
def top():
    deep(200)
    switch.stop()
top()
"""


@every_python
def test_outer_frames_outlast_the_evaluation_that_was_started_in(profile, build_guest, python):
    switches = build_guest(SWITCHES, "-shared", "-fPIC", f"-I{BUILD}/include")
    result = profile("--model=count", "--instr-atstart=no", python, "-S", script(STARTED_DEEP),
                     switches)
    assert result.inclusive("top")["Ir"] == pytest.approx(result.totals["Ir"], rel=0.02)
