"""How the summary and the reports show where the time went. The programs sleep for far longer than
they compute, and most reports read a written profile, so no result depends on the host's speed."""
import json
import re
import sys
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import PACKAGE, PYTHON, compile_guest, write
from reporting import ask, refusal, report, rows_by, timed_profile

sys.path.insert(0, str(PACKAGE))
import simprof as package  # noqa: E402

SLEEPER = """
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>
static sem_t jobs;
static volatile long sink;
__attribute__((noipa)) void *idle_worker(void *unused) {
    pthread_setname_np(pthread_self(), "lazy");
    sem_wait(&jobs);
    return unused;
}
__attribute__((noipa)) void long_nap(void) { usleep(450000); sink++; }
__attribute__((noipa)) void short_nap(void) { usleep(150000); sink++; }
__attribute__((noipa)) void crunch(void) { for (long i = 0; i < 30000000; i++) sink += i; }
int main(void) {
    pthread_t worker;
    sem_init(&jobs, 0, 0);
    pthread_create(&worker, 0, idle_worker, 0);
    long_nap(), crunch(), short_nap();
    sem_post(&jobs);
    pthread_join(worker, 0);
}
"""
SCRIPT = """\
import json, queue, subprocess, threading, time
def worker(jobs): jobs.get()
def poll(): time.sleep(0.6)
def tool(): subprocess.run(["sleep", "0.3"])
def encode(): return json.dumps([i for i in range(100000)])
jobs = queue.Queue()
threading.Thread(target=worker, args=[jobs]).start()
poll(), tool(), encode(), jobs.put(0)
"""


def table(text, heading):
    """The lines under the first one that has the heading, as far as the next empty line."""
    return re.search(rf"^.*{heading}.*\n((?:.+\n)*)", text, re.MULTILINE)[1].splitlines()


def names(lines):
    return [word for line in lines for word in re.findall(r"\b(\w+) +app\b", line)]


def test_a_sleeping_program():
    summary = ask("run", "-o", "out", "--html=page.html", "--folded=stacks", "--stack-event=time",
                  compile_guest(SLEEPER, "-pthread")).stderr
    run_time = report("out")["run_time"]
    assert run_time["Time"] == run_time["User"] + run_time["Kernel"] + run_time["Wait"]
    assert f"{100 * run_time['Wait'] / run_time['Time']:.0f}% waiting" in summary
    assert re.search(r"nanosleep .* long_nap \d\d%, short_nap \d\d%",
                     table(summary, "waiting +share")[0])
    assert "idle_worker" not in summary and re.search(r"Busiest threads: .*% lazy", summary)

    order = list(rows_by("function", "-i", "-e", "Time", "out"))
    assert order.index("long_nap") < order.index("short_nap") < order.index("idle_worker")
    assert order.index("crunch") < order.index("idle_worker")
    assert re.search(r"-> usleep \(1 call, \d+ ms Active\)",
                     ask("annotate", "long_nap", "out").stdout)
    assert re.search("Share +Cycles +Ir", ask("annotate", "crunch", "out").stdout)

    profile = Profile("out")
    stacks = {stack: int(weight) for stack, weight in
              (line.rsplit(" ", 1) for line in Path("stacks").read_text().splitlines())}
    assert sum(stacks.values()) == pytest.approx(profile.totals["Time"] - profile.totals["Idle"],
                                                 rel=0.001)
    for name in "long_nap", "short_nap":
        drawn = sum(weight for stack, weight in stacks.items()
                    if stack.startswith("[waiting];") and f";main;{name};" in stack)
        assert drawn == pytest.approx(profile.incoming(name)["Wait"], rel=0.001)
    assert any(re.fullmatch(r"\[user code\];.*;main;crunch", stack) for stack in stacks)


def test_folded_stacks_weigh_cycles_unless_asked():
    ask("run", "-q", "-o", "out", "--html=page.html", "--folded=stacks", "sleep", "0.1")
    assert "[waiting]" in Path("page.html").read_text()
    assert "[" not in {line[0] for line in Path("stacks").read_text().splitlines()}
    assert "time is not measured" in refusal("run", "--model=count", "--folded=stacks",
                                             "--stack-event=time", "true")


@pytest.mark.parametrize("model", ["count", "sim"])
def test_the_summary_shows_a_scripts_own_functions(model):
    summary = ask("run", f"--model={model}", "-o", "out", PYTHON, write("job.py", SCRIPT)).stderr
    rows = table(summary, "script's function")
    listed = [row.split()[-2] for row in rows]
    assert {row.split()[-1] for row in rows} == {"job.py"}
    assert {"<module>", "encode", "tool"} == set(listed) - {"poll", "worker"}
    assert re.search(r"Busiest programs: \d+% python3[.\d]*, <?\d+% sleep", summary)
    if model == "sim":
        assert listed[:3] == ["<module>", "poll", "tool"]
    else:
        inclusive = rows_by("function", "out")["encode"]["inclusive"]["Ir"]
        assert rows[listed.index("encode")].split()[0] == f"{inclusive:,}"


@pytest.mark.parametrize("options", [[], ["--separate=processes"], ["--separate=threads"],
                                     ["--dump-before=fork"], ["--model=count"]], ids=str)
def test_system_calls_add_up(options):
    ask("run", "-q", "-o", "out", *options, compile_guest("""
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            for (int i = 0; i < 5; i++) getppid();
            if (fork()) wait(0);
            for (int i = 0; i < 7; i++) getppid();
        }
    """))
    files = sorted(Path().glob("out*"))
    calls = rows_by("syscall", "--sort=syscall", *files)
    assert calls["getppid"]["self"]["Syscalls"] == 5 + 2 * 7
    assert (sum(row["self"]["Syscalls"] for row in calls.values())
            == sum(Profile(file).totals["Syscalls"] for file in files))
    assert re.search(r" 19 .*getppid", ask("report", "--sort=syscall", "-n0", *files).stdout)


def test_a_table_keeps_computing_and_waiting_apart():
    text = ask("report", timed_profile("out")).stdout
    assert "Run time 1.00 s: 30% user code, 10% kernel, 60% waiting" in text
    assert names(table(text, "Self +Blocked")) == ["nap"]
    assert names(table(text, "Self +Busy")) == ["crunch", "fault"]
    assert text.index("nap") < text.index("crunch")
    assert report("-eWait", "out")["rows"][0]["function"] == "nap"
    assert list(rows_by("function", "-eTime", "out")) == ["nap", "crunch", "fault", "lazy"]
    assert list(rows_by("function", "-eTime", "--min-percent=20", "out")) == ["nap", "crunch"]
    assert report("-eUser,Busy,Blocked,Active", "out")["totals"] == {
        "User": 3 * 10**8, "Busy": 4 * 10**8, "Blocked": 6 * 10**8, "Active": 10**9}


def test_the_default_follows_the_run_only_for_people():
    timed_profile("waits")
    timed_profile("computes", nap=1, fault=1)
    timed_profile("faults", nap=1, fault=900)
    assert re.search("Self +Cycles", ask("report", "computes").stdout)
    assert names(table(ask("report", "faults").stdout, "Self +Busy +User"))[0] == "fault"
    data = report("waits")
    assert data["event"] == "Cycles" and data["rows"][0]["function"] == "crunch"
    assert ask("report", "--csv", "waits").stdout.startswith("calls,function,object,file,Cycles,")
    assert report("waits", "computes")["run_time"] == {}
    assert "has no event 'Active'" in refusal("report", "-eActive",
                                              write("other", "events: Time Idle\nfn=f\n1 5 1\n"))


def test_diff_goes_by_time_and_gates_by_what_they_name():
    old, new = timed_profile("old"), timed_profile("new", nap=900, lazy=9000)
    assert re.match(r" *\+300 ms .* nap", table(ask("diff", old, new).stdout, "Self Active")[0])
    assert names(table(ask("diff", "-eTime", old, new).stdout, "Self Time")) == ["nap", "lazy"]
    assert "No function changed" in ask("diff", "--fail-above=Cycles=0", old, new).stdout
    assert ask("diff", "--fail-above=Active=29", old, new, check=False).returncode == 1
    before = write("before", "events: Cycles\nob=app\nfn=crunch\n1 900\n")
    assert json.loads(ask("diff", "--json", "--fail-above=Cycles=0", before, new).stdout
                      )["warnings"] == []
    assert "No function changed" in ask("diff", before, new).stdout


def test_the_python_package():
    profile = package.load(timed_profile("out"))
    assert profile.run_time == {"Time": 10**9, "User": 3 * 10**8, "Kernel": 10**8,
                                "Wait": 6 * 10**8}
    assert [(each.name, time) for each, time in profile.waiting()] == [("nap", 6 * 10**8)]
    assert [each.name for each, _ in profile.computing()] == ["crunch", "fault"]
    program = compile_guest(SLEEPER.replace("50000", "5"), "-pthread")
    profile = package.run([program], model="count")
    assert [thread.name for thread in profile.threads] == ["guest", "lazy"]
    assert [(each.program, each.cost) for each in profile.processes] == [
        (str(program), profile.totals)]
    assert profile.syscalls["clock_nanosleep"]["Syscalls"] == 2 and profile.run_time == {}
    with pytest.raises(ValueError):
        profile.waiting()
