"""Other people's programs open the profile without a complaint, whatever the names in it."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import SIMPROF, need, need_from_conda, run, started

ODD_NAMES = [b"line\nfn:forged", b"(1) not a reference", b" spaces ", b"\x1b[31mred",
             b"broken \xff utf-8", "na\u00efve".encode()]
SOURCE = """\
#include <cstdio>
#include <map>
#include <string>
#include <thread>
volatile long sink;
#define ODD(n) extern "C" __attribute__((noipa)) void odd##n() { \\
    for (int i = 0; i < 900000; i++) sink = i; }
ODD(0) ODD(1) ODD(2) ODD(3) ODD(4) ODD(5)
int main() {
    std::map<std::string, int> words;
    std::thread([&] { for (int i = 0; i < 2000; i++) words[std::to_string(i % 700)]++; }).join();
    odd0(), odd1(), odd2(), odd3(), odd4(), odd5();
    printf("%zu\\n", words.size());
}
"""


@pytest.fixture(scope="module")
def odd(build_guest, tmp_path_factory):
    """The profile of a program with odd names for its functions, itself and its argument."""
    folder = tmp_path_factory.mktemp("viewers")
    program = folder / "odd\nprogram"
    shutil.copy(build_guest(SOURCE, "-pthread", suffix=".cpp"), program)
    run("objcopy", *(b"--redefine-sym=odd%d=%s" % (i, name)
                     for i, name in enumerate(ODD_NAMES)), program)
    result = run(SIMPROF, "--repeatable", "-o", folder / "it's.out", program, "a\nevents: Forged")
    profile = Profile(folder / "it's.out")
    profile.summary = result.stderr
    return profile


def test_names_stay_text(odd):
    assert not re.search(r"[\x00-\x09\x0b-\x1f\udc80-\udcff]", odd.text + odd.summary)
    for name in (r"line\x0afn:forged", "(1) not a reference", r"\x20spaces\x20", r"\x1b[31mred",
                 r"broken \xff utf-8", "na\u00efve"):
        assert odd.calls["main", name] == 1


def test_summary_agrees_with_the_profile(odd):
    for event, label in (("Ir", "instructions"), ("Cycles", "cycles")):
        assert re.search(rf"^ *{odd.totals[event]:,}  {label}", odd.summary, re.MULTILINE)
    listed = re.findall(r"^ *([\d,]+) +[\d.]+%  ", odd.summary, re.MULTILINE)
    assert len(listed) == 10
    assert listed[0] == f"{max(cost['Cycles'] for cost in odd.self_cost.values()):,}"
    shares = re.search(r"Cycles: (.*)", odd.summary)[1]
    assert sum(map(int, re.findall(r"(\d+)%", shares))) == pytest.approx(100, abs=2)
    assert "1 process, 2 threads" in odd.summary and "Kernel time is not included" in odd.summary
    hint = re.search(r"kcachegrind (.*)", odd.summary)[1]
    assert run("sh", "-c", f"printf %s {hint}").stdout == str(odd.path)


@pytest.mark.parametrize("options", [[], ["--inclusive=yes", "--tree=both"]], ids=str)
def test_callgrind_annotate(odd, options):
    result = run(need("callgrind_annotate"), "--show=Ir", "--auto=yes", *options, odd.path)
    assert result.stderr == "" and "WARNING" not in result.stdout
    assert re.search(rf"^ *{odd.totals['Ir']:,} .* PROGRAM TOTALS$", result.stdout, re.MULTILINE)
    assert re.search(r"^ *[\d,]+ \(.*\)  ODD\(0\) ODD\(1\)", result.stdout, re.MULTILINE)


def test_callgrind_annotate_on_calls_that_a_child_inherits(simprof, build_guest):
    simprof("--model=count", "--separate=processes", "-o", "out", build_guest("""
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) { if (fork()) wait(0); }
    """))
    files = list(Path().glob("out.*"))
    assert len(files) == 2
    for file in files:
        listing = run(need("callgrind_annotate"), "--show=Ir", "--threshold=100", "--auto=no", file)
        own_costs = re.findall(r"^ *([\d,]+) \(.*%\)  (?!PROGRAM TOTALS)", listing.stdout, re.M)
        assert sum(int(cost.replace(",", "")) for cost in own_costs) == Profile(file).totals["Ir"]
        assert "\ncalls=0 " not in file.read_text()


def test_gprof2dot(odd):
    result = run(need_from_conda("gprof2dot"), "-f", "callgrind", odd.path)
    assert result.stderr == ""
    assert re.search(r'\bmain -> "\(1\) not a reference"', result.stdout)


def test_gprof2dot_on_tangled_recursion(profile, build_guest):
    """Seen from a, d is reached through b and c alone, whose calls are never the outermost."""
    result = profile("--model=count", build_guest("""
        volatile int sink;
        void a(void), b(void), c(void);
        void e(void) { a(); }
        void f(void) { e(); }
        void d(int goes_on) { for (int i = 0; i < 99999; i++) sink++; if (goes_on) f(); }
        void b(void) { d(0); }
        void c(void) { d(0); }
        void a(void) { if (sink) b(), c(); }
        int main(void) { a(); d(1); }
    """, "-O0"))
    assert run(need_from_conda("gprof2dot"), "-f", "callgrind", result.path).stderr == ""
    into_d = sum(result.call_cost[caller, "d"]["Ir"] for caller in ("main", "b", "c"))
    below = sum(result.self_cost[name]["Ir"] for name in "abcdef")
    assert into_d + result.call_cost["main", "a"]["Ir"] == below


def kcachegrind_complaint(text):
    """It has no batch mode but logs complaints as it loads. Returns the first, after adding a
    wrong line to the text so that there is one. Returns None if it crashes or logs nothing."""
    Path("marked.out").write_text(text + "nonsense\n")
    environment = {**os.environ, "HOME": os.getcwd(), "QT_QPA_PLATFORM": "offscreen"}
    command = ["timeout", "100", need("dbus-run-session"), need("kcachegrind"), "marked.out"]
    with started(*command, env=environment, stderr=subprocess.PIPE, errors="replace") as viewer:
        return next((line for line in viewer.stderr if "marked.out" in line), None)


def test_kcachegrind(odd):
    if not kcachegrind_complaint("events: Ir\nfl=a.c\nfn=main\n1 1\n"):
        pytest.skip("KCachegrind does not start, or logs nothing, here")
    assert "Invalid line 'nonsense'" in (kcachegrind_complaint(odd.text) or "it crashed or hung")
