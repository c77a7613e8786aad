"""KCachegrind's first screen has true inclusive costs, and our own readers see the true calls."""
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from callgrind_file import Profile, true_name
from flat_profile import FlatProfile
from harness import PYTHON, SIMPROF, need, need_from_conda, run

SCRIPT = {
    "app.py": """\
import shop, shop.east, shop.west
class Lazy:
    def __getattr__(self, name): return sum(range(300))
def key(n): return Lazy().missing + n
def slow(): return sorted(range(3000), key=key)
def even(n): return n == 0 or odd(n - 1)
def odd(n): return n != 0 and even(n - 1)
slow(), even(50), shop.east.price(), shop.west.price()
""",
    "shop/__init__.py": "import json\n",
    "shop/east/__init__.py": "def price(): return sum(range(1000))\n",
    "shop/west/__init__.py": "def price(): return sum(range(9000))\n",
}

PROGRAM = """
    #include <pthread.h>
    #include <stdlib.h>
    volatile long sink;
    void spin(long n) { while (n--) sink++; }
    void *inner(void *unused) { spin(900000); return 0; }
    void start(void *(*work)(void *)) {
        pthread_t thread;
        pthread_create(&thread, 0, work, 0);
        pthread_join(thread, 0);
    }
    void *outer(void *unused) { spin(300000); start(inner); return 0; }

    void sort(int depth);
    int compare(const void *a, const void *b) { spin(9000); sort(*(int *)a); return 0; }
    void sort(int depth) { if (depth) qsort((int[]){depth - 1, depth - 1}, 2, 4, compare); }

    void pong(int goes_on);
    void ping(int goes_on) { spin(5000); if (goes_on) pong(0); }
    void pong(int goes_on) { spin(7000); if (goes_on) ping(0); }

    int odd(int n);
    int even(int n) { return n == 0 || odd(n - 1); }
    int odd(int n) { return n != 0 && even(n - 1); }

    int main(void) { start(outer); sort(5); ping(1); pong(1); return !even(100); }
"""


def report(*arguments):
    return json.loads(run(SIMPROF, "report", "--json", "-n", "0", *arguments).stdout)


def assert_true_costs(*paths, event="Ir"):
    """Compares every function outside the cycles with our own report."""
    flat = FlatProfile(*paths, event=event)
    assert max(flat.inclusive.values()) <= flat.total
    shown, true = Counter(), Counter()
    for function, cost in flat.inclusive.items():
        if not function.name.endswith(" [cut]"):
            shown[true_name(function.name), function.file, function.object] += cost
    for row in report("-e", event, *paths)["rows"]:
        key = row["function"], Path(row["file"] or "???").name, Path(row["object"] or "???").name
        true[key] += row["inclusive"][event]
    assert shown["(cut calls)", "???", "[simprof]"] == 0
    assert {key: (shown[key], cost) for key, cost in true.items()
            if abs(shown[key] - cost) > flat.total / 1000} == {}
    return flat


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    folder = tmp_path_factory.mktemp("script")
    for name, text in SCRIPT.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    run(SIMPROF, "-q", "--model=count", "-o", folder / "out", PYTHON, "-BS", folder / "app.py")
    return folder / "out"


def test_python(script):
    flat = assert_true_costs(script)
    assert flat.cycles == [{"even", "odd"}]
    assert flat.rows.index("app [module]") < flat.rows.index("slow") < 35
    for module in ("shop", "shop.east", "json.decoder", "importlib._bootstrap"):
        assert flat.cost(f"{module} [module]") > 0
    assert flat.cost("price [in shop.west]") > 5 * flat.cost("price [in shop.east]")


def test_our_readers_see_through_it(script, tmp_path):
    true = Profile(script)
    rows = report("--callers", script)["rows"]
    assert not [row for row in rows if re.search(r"\[(cut|module|in )|cut calls", row["function"])]
    calls = Counter()
    for row in rows:
        for caller in row["callers"]:
            calls[caller["function"], row["function"]] += caller["calls"]
    assert +calls == Counter({pair: count for pair, count in true.calls.items()
                              if " (inlined" not in pair[1]})
    run(SIMPROF, "report", "-o", tmp_path / "again", script)
    assert Profile(tmp_path / "again").call_cost == true.call_cost


def test_diff_matches_the_names_of_an_old_profile(simprof):
    old = Path(__file__).parents[1] / "compatibility" / "python.out-01"
    simprof("report", "-o", "new", old)
    assert "threads [module]" in Path("new").read_text()
    for options in ([], ["--inclusive"]):
        assert json.loads(simprof("diff", "--json", *options, old, "new").stdout)["rows"] == []


def test_other_viewers(script):
    listing = run(need("callgrind_annotate"), "--show=Ir", "--inclusive=yes", "--auto=no", script)
    cost = FlatProfile(script).cost("slow")
    assert listing.stderr == "" and re.search(rf"\n *{cost:,} .*app.py:slow\b", listing.stdout)
    graph = run(need_from_conda("gprof2dot"), "-f", "callgrind", script)
    assert graph.stderr == "" and '"app [module]" -> slow' in graph.stdout


@pytest.mark.parametrize("options", [[], ["--separate=threads"]], ids=str)
def test_threads_callbacks_and_recursion(simprof, build_guest, options):
    simprof(*options, "-o", "out", build_guest(PROGRAM, "-O0", "-pthread"))
    paths = sorted(Path().glob("out*"))
    assert_true_costs(*paths, event="Cycles")
    flat = assert_true_costs(*paths)
    assert flat.cycles == [{"even", "odd"}]
    assert flat.cost("inner") == pytest.approx(3 * flat.cost("outer"), rel=0.05)
    (root,) = (caller for caller, callees in flat.callees.items()
               if "start_thread" in (callee.name for callee in callees))
    assert flat.called[root] == 0 and flat.inclusive[root] > flat.cost("start_thread")


def test_recursion_through_inlined_code(profile, build_guest):
    result = profile("--model=count", build_guest("""
        volatile int sink;
        __attribute__((noipa)) void walk(int n);
        __attribute__((always_inline)) static inline void step(int n) { walk(n - 1); sink++; }
        void walk(int n) { if (n) step(n), step(n); }
        int main(void) { walk(15); }
    """))
    assert result.calls["step (inlined)", "walk"]
    assert assert_true_costs(result.path).cycles == []


def test_a_stack_that_starts_in_a_recursive_function():
    """Nothing calls the outermost run, and its call to helper includes its own inner work."""
    Path("old").write_text("desc: Recursion: outermost\npositions: instr line\nevents: Ir\n"
                           "fn=run\n1 1 9000\ncfn=helper\ncalls=1 2 2\n1 1 8900\n"
                           "fn=helper\n2 2 10\ncfn=run\ncalls=1 1 1\n2 2 0\n")
    run(SIMPROF, "report", "-o", "new", "old")
    flat = assert_true_costs("new")
    assert (flat.cost("run"), flat.cost("helper"), flat.cycles) == (9010, 8900, [])


def test_static_functions_in_files_of_one_name(profile):
    for folder, count in (("a", 1000), ("b", 9000)):
        Path(folder).mkdir()
        Path(folder, "util.c").write_text(f"""
            static void work(void) {{ for (volatile int i = 0; i < {count}; i++); }}
            void {folder}(void) {{ work(); }}""")
    Path("main.c").write_text("void a(void), b(void); int main(void) { a(); b(); }")
    run(need("gcc"), "-g", "main.c", "a/util.c", "b/util.c")
    flat = assert_true_costs(profile("--model=count", "./a.out").path)
    assert flat.cost("work [in b/util.c]") > 8 * flat.cost("work [in a/util.c]")


def test_valgrind_stand_in_writes_the_calls_as_they_are(simprof, build_guest):
    simprof("valgrind", "--tool=callgrind", "--callgrind-out-file=out",
            build_guest(PROGRAM, "-O0", "-pthread"))
    assert not re.search(r"\[cut\]|cut calls|Call graph", Path("out").read_text())
