"""The ways to build Python, and the notice for each interpreter that is not followed."""
import json
import re
import shutil
import struct
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import PYTHON, ROOT, need, run, write
from pythons import each_version, headers_of, installed, minor_of, python_functions

NATIVE = "is profiled as native code"
HOT_CALLS = """
def step(x): return x + 1
def loop():
    total = 0
    for _ in range(20000): total = step(total)
loop()
"""


def on(*versions):
    return pytest.mark.parametrize("python", list(each_version(versions)))


def notices(profile):
    return [line for line in profile.result.stderr.splitlines()
            if re.match(r"simprof: .*(Python|PyPy)", line)]


@on("3.14t", "3.15")
def test_the_standard_library_has_the_calls_and_lines_that_monitoring_sees(python, simprof):
    program, options = ROOT / "tests/python/library_work.py", {"env": {"PYTHONHASHSEED": "0"}}
    run(python, "-S", program, "seen.json", **options)
    seen = json.loads(Path("seen.json").read_text())
    simprof("run", "--model=count", "--zero-before=work", "--dump-after=work", "-o", "out",
            python, "-S", program, **options)
    calls = {}
    lines = set()
    for part in map(Profile, ["out.1", "out.2"]):
        for name in python_functions(part):
            calls[name] = calls.get(name, 0) + part.calls_to(name)
        lines |= {place for place, cost in part.line_cost.items() if cost["Ir"]}
    # The first shares its name with a function of libc, and the second is open in both parts.
    compared = seen["calls"].keys() - {"socketpair", "<module>"}
    assert len(compared) > 400
    assert {name: calls.get(name) for name in compared} == {
        name: seen["calls"][name] for name in compared}
    for file in seen["lines"].keys() - {str(program)}:
        ours = {line for its_file, line in lines if its_file == file}
        assert ours >= set(seen["lines"][file]) - {0}, file
        # A function's first line is charged for starting it, but is no event.
        assert ours <= {*seen["lines"][file], *seen["first_lines"][file]}, file


PARALLEL = """
import _thread
def step(): pass
def numbers():
    while True:
        for _ in range(100): pass
        yield step()
def spin(shared, done):
    for _ in range(20000): step()
    for _ in range(60000): pass
    with turn:
        for _ in range(100): next(shared)
    done.release()
turn, *locks = [_thread.allocate_lock() for _ in range(4)]
shared = numbers()
for done in locks:
    done.acquire()
    _thread.start_new_thread(spin, (shared, done))
for done in locks: done.acquire()
"""


@on("3.14t")
@pytest.mark.parametrize("options", [[], ["-X", "tlbc=0"]], ids=["copies", "no-copies"])
def test_threads_without_the_gil_keep_their_own_lines(python, options, profile):
    source = write("script.py", PARALLEL).resolve()
    ours = profile("--model=count", python, "-S", *options, source)
    assert ours.callers("step") == {"spin": 60000, "numbers": 300}
    assert ours.calls_to("numbers") == 300
    cost = {line: ours.line_cost[str(source), line]["Ir"] for line in (6, 8, 10)}
    assert cost[10] / cost[6] == pytest.approx(180000 / 30000, rel=0.25)  # the same loop
    assert cost[8] < 5000


@on("3.14")
@pytest.mark.parametrize("flags", ["-pie", "-pie -s", "-no-pie -fno-pic -s"])
def test_the_tail_call_interpreter(python, flags, profile):
    run(need("clang"), "-O2", "-w", "-rdynamic", *flags.split(), f"-I{headers_of(python)}",
        ROOT / "tests/python/tail_calls.c", "-o", "toy")
    ours = profile("--model=count", "./toy")
    rounds = 5000
    assert {pair: count for pair, count in ours.calls.items()
            if python_functions(ours) & set(pair)} == {
        ("call_back", "top"): 1, ("top", "middle"): rounds, ("top", "pass_on"): rounds,
        ("pass_on", "fail"): rounds, ("top", "call_back"): 2 * rounds,
        ("call_back", "middle"): rounds, ("call_back", "thrown_into"): rounds,
        ("middle", "leaf"): 4 * rounds, ("middle", "call_back"): 2 * rounds,
        ("call_back", "leaf"): 2 * rounds, ("leaf", "work"): 6 * rounds}
    assert {line for (file, line), cost in ours.line_cost.items()
            if file == "toy.py" and cost["Ir"] and line % 10} == {
        11, 12, 13, *range(21, 26), 31, 32, 41, 42, *range(61, 69)}
    assert ours.inclusive("leaf") == ours.incoming("leaf")
    assert not notices(ours) and "(interpreter)" not in ours.objects
    if flags == "-pie":
        reference = profile("--model=count", "--engine=reference", "./toy")
        assert reference.calls == ours.calls
        assert all(reference.self_cost[name] == ours.self_cost[name]
                   for name in python_functions(ours))


@on("3.14", "3.15")
def test_the_jit_compiler_gets_the_native_profile_and_a_notice(python, profile):
    ours = profile("--model=count", python, "-Sc", HOT_CALLS, env={"PYTHON_JIT": "1"})
    (notice,) = notices(ours)
    assert NATIVE in notice and "PYTHON_JIT=0" in notice
    assert "_PyEval_EvalFrameDefault" in ours.objects and not python_functions(ours)


@pytest.mark.parametrize("python, setting", [
    pytest.param(*each.values, setting, marks=each.marks, id=each.id)
    for version, setting in [("3.15", "0"), ("3.14t", "1")] for each in each_version([version])])
def test_a_jit_compiler_that_is_off_or_absent_changes_nothing(python, setting, profile):
    ours = profile("--model=count", python, "-Sc", HOT_CALLS, env={"PYTHON_JIT": setting})
    assert ours.callers("step") == {"loop": 20000} and not notices(ours)


@on("3.15")
def test_a_jit_compiler_that_comes_on_unannounced_gets_a_notice(python, build_guest, profile):
    switch = build_guest("#include <stdlib.h>\n"
                         "__attribute__((constructor)) static void turn_on(void) {\n"
                         '    setenv("PYTHON_JIT", "1", 1);\n'
                         "}\n", "-shared", "-fPIC")
    ours = profile("--model=count", "env", f"LD_PRELOAD={switch}", python, "-Sc", HOT_CALLS)
    (notice,) = notices(ours)
    assert "JIT compiler ran" in notice


def altered_copy(python, alter):
    """A copy of the interpreter, in which `alter` has changed the list of words that it publishes.
    Its version, which is the second of those, is changed in Py_Version too."""
    image = bytearray(python.read_bytes())
    sections = run(need("objdump"), "-h", python).stdout
    starts = {name: (int(address, 16), int(offset, 16)) for name, address, offset in
              re.findall(r"(\.PyRuntime|\.rodata) +\w+ +(\w+) +\w+ +(\w+)", sections)}
    (version,) = re.findall(r"(\w+) R Py_Version\n", run(need("nm"), "-D", python).stdout)
    words = list(struct.unpack_from("<120Q", image, starts[".PyRuntime"][1]))
    alter(words)
    struct.pack_into("<120Q", image, starts[".PyRuntime"][1], *words[:120])
    address, offset = starts[".rodata"]
    struct.pack_into("<Q", image, int(version, 16) - address + offset, words[1])
    Path("python").write_bytes(image)
    shutil.copymode(python, "python")
    return {"PYTHONHOME": str(python.parents[1]), "LD_LIBRARY_PATH": str(python.parents[1] / "lib")}


@on("3.14")
def test_a_later_version_is_followed_by_the_offsets_that_it_publishes(python, profile):
    def lengthen_sections(words):
        words[1] += 5 << 16
        words[31:31] = [200, 208]  # after the thread's fields
        words[6:6] = [16, 0, 8]
    ours = profile("--model=count", "./python", "-Sc", HOT_CALLS,
                   env=altered_copy(python, lengthen_sections))
    (notice,) = notices(ours)
    assert "not been tested with Python 3.19" in notice
    assert ours.callers("step") == {"loop": 20000}


@on("3.14")
def test_offsets_that_make_no_sense_get_the_native_profile_and_a_notice(python, profile):
    def drop_the_frames_section(words):
        del words[31:39]
        words += [0] * 8
    ours = profile("--model=count", "./python", "-Sc", "pass",
                   env=altered_copy(python, drop_the_frames_section))
    (notice,) = notices(ours)
    assert NATIVE in notice and not python_functions(ours)


def test_an_old_version_gets_the_native_profile_and_one_notice(profile):
    older = [path for (_, version), path in installed().items() if minor_of(version) < 9]
    if not older:
        pytest.skip("no CPython before 3.9 is installed")
    ours = profile("--model=count", older[0], "-Sc", "import os; os.fork() and os.wait()")
    assert ours.result.stderr.count(NATIVE) == 1
    assert "_PyEval_EvalFrameDefault" in ours.objects and not python_functions(ours)


def test_pypy_gets_one_notice_unless_python_frames_are_off(profile):
    (notice,) = notices(profile("--model=count", need("pypy3"), "--version"))
    assert f"PyPy {NATIVE}" in notice
    assert not notices(profile("--model=count", "--python=no", need("pypy3"), "--version"))


def test_a_static_interpreter_is_followed_unless_it_is_stripped(build_guest, profile):
    version = Path(PYTHON).resolve().name
    if not list(Path("/usr/lib").glob(f"*/lib{version}.a")):
        pytest.skip(f"lib{version}.a is not installed")
    program = build_guest("#include <Python.h>\n"
                          "int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }\n",
                          f"-I/usr/include/{version}", "-static", "-fno-lto", f"-l{version}",
                          "-lexpat", "-lz", "-lm")
    ours = profile("--model=count", program, "-Sc", HOT_CALLS, env={"PYTHONHOME": "/usr"})
    assert ours.callers("step") == {"loop": 20000}
    run(need("strip"), program, "-o", "stripped")
    (notice,) = notices(profile("--model=count", "./stripped", "--version"))
    assert NATIVE in notice and "stripped" in notice
