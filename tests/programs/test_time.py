"""System calls, page faults and waits are charged to the code that causes them.

The host may be busy, so no test compares with an elapsed time. Counts are held to the kernel's and
to strace's. A wait is held to its timeout, or to the simulated time of the work that it awaited.
"""
import collections
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import (PLAIN_CPU, PYTHON, SIMPROF, children, compile_guest, need, run, started,
                     wait_until, write)
from reporting import ask, report, rows_by

MILLISECOND = 1_000_000
TIME_EVENTS = ["Syscalls", "Faults", "Kernel", "Wait", "Time", "Idle"]

HEADERS = """
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#define FUNCTION __attribute__((noipa)) void
FUNCTION work(long n) { static volatile long state; while (n--) state = state * 3 + 1; }
"""


def guest(text):
    return compile_guest(HEADERS + text, "-pthread", "-O1")


def inclusive(*command, **options):
    """Profiles a command into the file `out`, and returns each function's inclusive costs."""
    ask("run", "-q", "-o", "out", *command, **options)
    return {name: row["inclusive"] for name, row in rows_by("function", "out").items()}


def fields(note):
    return {key: value if key == "name" else int(value)
            for key, value in re.findall(r"(\w+)=(\S+)", note)}


def headers(path, key):
    return [fields(note) for note in re.findall(f"^desc: {key}: (.*)", Path(path).read_text(),
                                                re.MULTILINE)]


def run_time(path="out"):
    note, = headers(path, "Run time")
    return note


@pytest.mark.parametrize("options, added", [
    (["--model=sim"], TIME_EVENTS), (["--model=detail"], TIME_EVENTS),
    (["--model=count"], ["Syscalls"]), (["--repeatable"], ["Syscalls"])])
def test_the_new_events_follow_the_old(profile, options, added):
    events = profile(*options, "true").events
    assert events[-len(added):] == added and events[-len(added) - 1] in ("Cycles", "Bi")
    assert len(headers("profile.out", "Run time")) == ("Time" in added)


@pytest.mark.parametrize("model", ["count", "sim"])
def test_system_calls_equal_straces(model):
    command = ["sh", "-c", "ls -lR /usr/include/linux >listing; /bin/true; :"]
    if run(need("strace"), "-f", "-o", "trace", *command, check=False).returncode:
        pytest.skip("the kernel refuses ptrace")
    traced = collections.Counter(re.findall(r"^\d+ +(\w+)\(", Path("trace").read_text(),
                                            re.MULTILINE))
    traced["execve"] -= 1  # the first is strace's own
    ask("run", "-q", f"--model={model}", "-o", "out", *command)
    counted = {call["name"]: call["Syscalls"] for call in headers("out", r"System call \d+")}
    assert counted == +traced
    assert Profile("out").totals["Syscalls"] == sum(counted.values())


@pytest.mark.parametrize("model", ["sim", "detail"])
def test_faults_are_the_kernels_count_in_each_function(model):
    program = compile_guest("programs/time/faults.c", "-D_GNU_SOURCE", "-fno-builtin", "-Wl,-z,now")
    native = dict(line.split() for line in run(program).stdout.splitlines())
    costs = inclusive(f"--model={model}", "--inline=no", program)
    assert len(native) == 10
    assert {name: costs[name]["Faults"] for name in native} == pytest.approx(
        {name: int(count) for name, count in native.items()}, rel=0.1, abs=10)
    assert costs["stores"]["Kernel"] > 100 * costs["stores"]["Faults"]
    parsed = Profile("out")  # The first call of mmap may fault on its code.
    assert parsed.self_cost["stores"]["Faults"] + parsed.call_cost["stores", "mmap"]["Faults"] \
        == costs["stores"]["Faults"] >= parsed.self_cost["stores"]["Faults"] >= 1500


def test_faults_of_a_real_program_leave_out_simprofs():
    command = [PYTHON, "-c", "import json, argparse; x = [str(n) for n in range(100000)]"]
    native = run("sh", "-c", '"$@"; cut -d" " -f11 /proc/$$/stat', "sh", *command).stdout
    inclusive(*command)
    assert Profile("out").totals["Faults"] == pytest.approx(int(native), rel=0.1)


@pytest.mark.parametrize("way", [
    "join", "futex", "shared-futex", "waitpid", "waitid", "pipe", "close", "exit", "full-pipe",
    "poll", "select", "epoll", "eventfd", "socketpair", "unix", "tcp", "terminal", "sigwait",
    "handler", "flock"])
def test_a_wait_for_simulated_work_lasts_as_long_as_the_work_would(way):
    costs = inclusive(compile_guest("programs/time/wakes.c", "-D_GNU_SOURCE", "-pthread"), way)
    work, waiter = costs["work"]["Time"], costs["await_work"]
    assert waiter["Wait"] == pytest.approx(work, rel=0.25)
    assert waiter["Idle"] == 0
    assert run_time()["User"] == pytest.approx(work, rel=0.25)


def test_a_sleep_counts_as_it_is_and_time_adds_up():
    costs = inclusive(guest("""
        FUNCTION nap(void) { usleep(150000); }
        int main(void) { work(3000000); nap(); }"""))
    assert 149 * MILLISECOND < costs["nap"]["Time"] - costs["nap"]["Idle"]
    assert costs["nap"]["Wait"] < 151 * MILLISECOND
    totals = Profile("out").totals
    megahertz = int(report("out")["notes"]["Clock"].split()[0])
    assert totals["Time"] - totals["Kernel"] - totals["Wait"] == pytest.approx(
        1000 * totals["Cycles"] / megahertz, rel=0.001)
    assert run_time()["Time"] == pytest.approx(totals["Time"], rel=0.001)


def test_a_named_cpu_has_its_own_clock():
    write("slow.cpu", f"base = {PLAIN_CPU}\nmegahertz = 500\n")
    inclusive("--cpu=./slow.cpu", "true")
    assert report("out")["notes"]["Clock"] == "500 MHz"


def test_a_reader_that_lags_only_under_simulation_still_waits():
    """Natively the child's sleep outlasts the work. The data is long there when it is read."""
    costs = inclusive("--model=detail", guest("""
        FUNCTION receive(int fd) { char byte; if (read(fd, &byte, 1) != 1) abort(); }
        int main(void) {
            int ends[2];
            if (pipe(ends)) abort();
            if (!fork()) { usleep(60000); _exit(write(ends[1], "", 1) != 1); }
            work(5000000);
            receive(ends[0]);
            wait(0);
        }"""))
    assert costs["work"]["Time"] + costs["receive"]["Wait"] == pytest.approx(60 * MILLISECOND,
                                                                             rel=0.25)


def test_an_idle_worker_is_idle_until_the_process_ends():
    costs = inclusive(guest("""
        static sem_t begun, never;
        __attribute__((noipa)) void *idler(void *unused) {
            sem_post(&begun);
            sem_wait(&never);
            return unused;
        }
        int main(void) {
            pthread_t thread;
            sem_init(&begun, 0, 0);
            sem_init(&never, 0, 0);
            pthread_create(&thread, 0, idler, 0);
            sem_wait(&begun);
            work(30000000);
        }"""))
    assert costs["idler"]["Idle"] == costs["idler"]["Wait"]
    assert costs["idler"]["Wait"] == pytest.approx(costs["work"]["Time"], rel=0.25)


def test_a_workers_sleep_that_holds_the_run_up_is_not_idle():
    costs = inclusive(guest("""
        __attribute__((noipa)) void *sleeper(void *unused) { usleep(200000); return unused; }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, sleeper, 0);
            pthread_join(thread, 0);
        }"""))
    assert costs["sleeper"]["Wait"] > 199 * MILLISECOND and costs["sleeper"]["Idle"] == 0
    assert 199 * MILLISECOND < run_time()["Wait"] < 300 * MILLISECOND  # a disk may add some


def test_a_wait_that_a_kill_cuts_short_is_charged():
    program = guest("""
        FUNCTION stuck(void) { pause(); }
        int main(void) { if (write(1, "\\n", 1)) stuck(); }""")
    with started(SIMPROF, "run", "-q", "-o", "out", program, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        pid, = (pid for pid in children(process.pid)
                if Path(f"/proc/{pid}/comm").read_text() == "guest\n")
        wait_until(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2] == "S")
        time.sleep(0.2)
        process.send_signal(signal.SIGTERM)
        process.wait()
    stuck = rows_by("function", "out")["stuck"]["inclusive"]
    assert stuck["Wait"] > 199 * MILLISECOND and stuck["Idle"] == 0
    assert run_time()["Wait"] >= stuck["Wait"]


def test_python_lines_get_their_waits():
    write("script.py", "import subprocess, time\n"
                       "time.sleep(0.2)\n"
                       "subprocess.run(['sleep', '0.1'])\n")
    inclusive(PYTHON, "script.py")
    lines = rows_by("line", "--sort=line", "--file=script.py", "out")
    # Python sleeps until a deadline, which it works out some slow instructions earlier.
    assert lines[2]["inclusive"]["Wait"] == pytest.approx(200 * MILLISECOND, rel=0.25)
    assert lines[3]["inclusive"]["Wait"] == pytest.approx(100 * MILLISECOND, rel=0.25)


def test_polling_by_sleeps_gives_a_notice():
    program = guest("""
        static volatile int is_done;
        static void *worker(void *unused) { work(30000000); is_done = 1; return unused; }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, worker, 0);
            while (!is_done) usleep(2000);
        }""")
    assert "may be too long" in ask("run", "-o", "out", program).stderr
    assert "may be too long" in report("out")["notices"][0]


def test_only_what_is_collected_is_charged():
    costs = inclusive("--toggle-collect=inside", guest("""
        FUNCTION inside(void) { usleep(20000); }
        int main(void) { usleep(100000); inside(); getppid(); }"""))
    assert costs["inside"]["Wait"] == pytest.approx(20 * MILLISECOND, rel=0.05)
    assert Profile("out").totals["Wait"] == costs["inside"]["Wait"]
    assert Profile("out").totals["Syscalls"] == 1 and not headers("out", "Run time")


def test_a_program_may_forbid_reading_the_clock():
    program = guest("""
        #include <string.h>
        int main(void) {
            static char bytes[100000];
            memset(bytes, 1, sizeof bytes);
            if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV)) return 0;
            memset(bytes, getppid(), sizeof bytes);
            return !write(1, bytes, 0) ? 0 : 1;
        }""")
    assert "forbade reading the clock" in ask("run", "-o", "out", program).stderr


def test_a_loop_of_timeouts_that_ends_in_a_wake_lasts_as_long_as_the_work():
    """GNU Radio's main thread waits for its flow graph in this way."""
    costs = inclusive(guest("""
        #include <poll.h>
        static int ends[2];
        static void *worker(void *unused) { work(100000000); close(ends[1]); return unused; }
        __attribute__((noipa)) int once(void) {
            return poll(&(struct pollfd){ends[0], POLLIN}, 1, 20);
        }
        FUNCTION until_done(void) { while (!once()) continue; }
        int main(void) {
            pthread_t thread;
            if (pipe(ends) || pthread_create(&thread, 0, worker, 0)) abort();
            until_done();
            pthread_join(thread, 0);
        }"""))
    assert costs["once"]["Wait"] == costs["until_done"]["Wait"]
    assert costs["once"]["Wait"] == pytest.approx(costs["work"]["Time"], rel=0.5)
    assert report("out")["notices"] == []


@pytest.mark.parametrize("tick", ["usleep(10000)", "poll(&(struct pollfd){-1}, 1, 20)"])
def test_a_heartbeat_that_is_joined_does_not_stretch_the_run(tick):
    costs = inclusive(guest("""
        #include <poll.h>
        static volatile int is_done;
        static void *beat(void *unused) { while (!is_done) TICK; return unused; }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, beat, 0);
            work(200000000);
            is_done = 1;
            pthread_join(thread, 0);
        }""".replace("TICK", tick)))
    assert run_time()["Time"] < 1.25 * costs["work"]["Time"] + 50 * MILLISECOND
