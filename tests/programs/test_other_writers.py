"""Files that other profilers really write are read whole, with callgrind_annotate's figures."""
import json
import re
from pathlib import Path

import pytest

from harness import SIMPROF, need, run, write
from reporting import ask, compile_program, numbers, refusal, report, rows_by, valgrind

DEBIAN_PYTHON = "/usr/bin/python3"
FIB_IN_PYTHON = "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(12)\n"
FIB_IN_PHP = """<?php
function fib($n) { return $n < 2 ? $n : fib($n - 1) + fib($n - 2); }
$kept = range(1, 10000);
fib(12);
"""
FIB_CALLS = 465


def quiet_report(path):
    result = ask("report", "--json", path)
    assert result.stderr == ""
    return json.loads(result.stdout)


def annotated(path, words):
    """The costs on the first line of callgrind_annotate's output that has these words."""
    text = run(need("callgrind_annotate"), "--auto=no", "--threshold=100", path).stdout
    line = next(line for line in text.splitlines() if words in line)
    return numbers(line.split(words)[0])


def check_fib(path, name):
    ours = quiet_report(path)
    fib = next(row for row in ours["rows"] if name in row["function"])
    assert (fib["calls"], next(iter(fib["self"].values()))) == (FIB_CALLS, annotated(path, name)[0])
    return list(ours["totals"].values())


def xdebug(*settings):
    if "xdebug" not in run(need("php"), "-m").stdout:
        pytest.skip("PHP has no Xdebug")
    settings = ("mode=profile", "output_dir=.", "profiler_output_name=out", "use_compression=0",
                *settings)
    run("php", *(f"-dxdebug.{setting}" for setting in settings), write("app.php", FIB_IN_PHP))
    return Path("out")


def test_xdebug():
    path = xdebug()
    assert check_fib(path, "fib") == annotated(path, "PROGRAM TOTALS")
    costs = path.read_text().split("summary:")[0]
    for cut in (costs, costs.rstrip()):
        assert "truncated" in ask("report", write("cut", cut)).stderr


def test_xdebug_appending_runs():
    xdebug("profiler_append=1")
    rows = quiet_report(xdebug("profiler_append=1"))["rows"]
    assert [row["calls"] for row in rows if row["function"] == "fib"] == [2 * FIB_CALLS]


def test_old_xdebug_names_no_callees_file():
    path = write("out", "version: 0.9.6\nevents: Time\nfl=lib.php\nfn=f\n1 5\n"
                        "fl=app.php\nfn={main}\nsummary: 7\n0 2\ncfn=f\ncalls=1 0 0\n3 5\n")
    assert [(row["function"], row["file"], row["calls"]) for row in quiet_report(path)["rows"]] == [
        ("f", "lib.php", 1), ("{main}", "app.php", 0)]


def test_yappi():
    if run(need(DEBIAN_PYTHON), "-c", "import yappi", check=False).returncode:
        pytest.skip("yappi is not installed")
    run(DEBIAN_PYTHON, write("app.py", f"import yappi\nyappi.start()\n{FIB_IN_PYTHON}yappi.stop()\n"
                                       "yappi.get_func_stats().save('out', type='callgrind')\n"))
    assert not Path("out").read_text().endswith("\n")
    fib = next(row for row in quiet_report("out")["rows"] if row["function"].startswith("fib "))
    assert [fib["self"]["Ticks"]] == annotated("out", "app.py:fib")[:1]


def test_pyprof2calltree():
    run(need(DEBIAN_PYTHON), "-m", "cProfile", "-o", "stats", write("app.py", FIB_IN_PYTHON))
    run(need("pyprof2calltree"), "-i", "stats", "-o", "out")
    # Its summary is one function's inclusive time, which can fall short of the costs.
    costs = sum(map(int, re.findall(r"^fn=.*\n\d+ (\d+)", Path("out").read_text(), re.MULTILINE)))
    assert check_fib("out", "fib") == [max(costs, *annotated("out", "PROGRAM TOTALS"))]


def test_cg_diff():
    program = compile_program()
    old, new = (valgrind(name, "--cache-sim=no", program, turns, tool="cachegrind")
                for name, turns in (("old", "2000"), ("new", "1000")))
    ours = quiet_report(write("out", run(need("cg_diff"), old, new).stdout))
    change = report(new)["totals"]["Ir"] - report(old)["totals"]["Ir"]
    assert ours["totals"].get("Ir", 0) - ours["totals"]["Ir_negative"] == change < 0
    assert ours["notices"][0].endswith(f"the net total is {change}")
    spins = [rows_by("function", path)["spin"]["self"] for path in (old, new, "out")]
    assert spins[2]["Ir_negative"] == spins[0]["Ir"] - spins[1]["Ir"]


def test_callgrind_with_a_command_of_several_lines():
    path = valgrind("out", "true", "one\nx=1\n2 3\nfour")
    assert list(report(path)["totals"].values()) == annotated(path, "PROGRAM TOTALS")


@pytest.mark.parametrize("text, totals", [
    ("events: A\nfn=f\n1 10\nfn=g\n2 20", {"A": 30}),
    ("events: A\nsummary: 10\nfn=f\n1 7\n", {"A": 10}),
    ("summary: 10\nevents: A\nfn=f\n1 7\n", {"A": 10}),
    ("events: A\ntotals: 7\nfn=f\n1 7\n", {"A": 7}),
    ("events: A\nsummary: 0\nfn=f\n1 7\ntotals: 7\n", {"A": 7}),
    ("events: A\nfn=f\n1 7\nelapsed: 3 s\nsummary: 9\n", {"A": 9}),
    ("events: A\nfn=f\ncfn=g\ncalls=1 None\n1 7\nfn=g\n1 7\n", {"A": 7}),
    ("cmd: app.lua\nevents: A\nfn=f\n-1 7\n", {"A": 7}),
    ("version: 0.9.6\npositions: addr line\nevents: A\nfn=f\n0x10 1 7\n", {"A": 7}),
    ("version: 0.9.6\nevents: A\nfn={main}\n\nsummary: 9\n\n0 7\n", {"A": 9}),
    ("events: A\nfl=(1) \nfn=(1) \n1 3\nfn=(2 of 3) f\n1 4\n", {"A": 7}),
    ("events: A\nfn=f\n1 0.4\n2 0.4\n3 0.4\n4 0.8\n5 1e+03\n", {"A": 1002}),
    ("events: A B\nfn=f\n1 10 128\n2 20 -64\nsummary: 30 100\n",
     {"A": 30, "B": 164, "B_negative": 64}),
])
def test_whole_files_that_stray_from_the_format(text, totals):
    assert quiet_report(write("out", text))["totals"] == totals


@pytest.mark.parametrize("text, line, words, total", [
    ("events: A\nnew=f\nfn=f\n1 7\nend\n", 2, "2 such lines were skipped", 7),
    ("Profile follows\nevents: A\nfn=f\n1 7\n", 1, "1 such line was skipped", 7),
    ("events: A\nfn=f\njump=often\n1 7\n", 3, "'often'", 7),
    ("pid: none\nevents: A\nfn=f\n1 7\n", 1, "'none'", 7),
    ("events: A\nfn=f\ncfn=g\ncalls=1 1\nfn=g\n1 7\n", 5, "must follow", 7),
    ("events: A\nfn=f\n1 7\ntotals: 11\n", 4, "add up to 7", 11),
])
def test_flaws_are_warnings_except_in_our_own_files(text, line, words, total):
    result = ask("report", "--json", write("out", text))
    assert json.loads(result.stdout)["totals"] == {"A": total}
    assert f"out:{line}: warning: " in result.stderr and words in result.stderr
    assert f"out:{line + 1}: " in refusal("report", write("out", f"creator: simprof\n{text}"))


def test_endless_text_is_refused():
    result = run("sh", "-c", 'yes | "$0" report -', SIMPROF, check=False)
    assert result.returncode == 125 and "-:1: not a line of" in result.stderr


def test_our_own_files_show_every_cut():
    ask("run", "-q", "-o", "whole", "true")
    whole = Path("whole").read_bytes()
    last_line = whole.rindex(b"totals:")
    for size in (*range(1, last_line, last_line // 15), last_line, last_line + 9):
        assert re.search(r"cut:\d+: ", refusal("report", write("cut", whole[:size])))
