"""simprof stands in for its guest towards signals and the terminal."""
import os
import select
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import OWN_PIDS, SIMPROF, children, in_namespaces, run, wait_until
from terminal import controlled_by, open_terminal

# Prints its pid, and then the number of each signal that it gets. The last one ends it.
LISTENER = r"""
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    sigset_t set;
    sigfillset(&set);
    sigdelset(&set, SIGTSTP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    if (argc > 1)
        setpgid(0, 0);
    dprintf(1, "%d\n", getpid());
    for (int number; (number = sigwaitinfo(&set, NULL)) != SIGRTMAX;)
        if (number > 0)
            dprintf(1, "%d\n", number);
    return 0;
}
"""


def state(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


class Job:
    """simprof in a process group of its own, as a shell would start it."""

    def __init__(self, command, **options):
        options.setdefault("preexec_fn", os.setpgrp)
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, **options)
        self.pid = self.process.pid

    def hear(self):
        assert select.select([self.process.stdout], [], [], 60)[0], "the guest says nothing"
        return int(self.process.stdout.readline())

    def finish(self, pid=None):
        """Returns the signals that the guest has yet to report."""
        os.kill(pid or self.pid, signal.SIGRTMAX)
        rest = self.process.communicate(timeout=60)[0]
        assert self.process.returncode == 0
        assert Profile("out").calls_to("main") == 1
        return [int(word) for word in rest.split()]


@pytest.fixture
def listener(build_guest):
    jobs = []

    def start(*arguments, wrapper=(), **options):
        job = Job([*wrapper, SIMPROF, "-q", "-o", "out", build_guest(LISTENER), *arguments],
                  **options)
        jobs.append(job)
        job.guest = job.hear()
        if not wrapper:
            wait_until(lambda: len(children(job.pid)) == 2)
        return job
    yield start
    for job in jobs:
        if job.process.poll() is None:
            for pid in [*children(job.pid), job.pid]:
                os.kill(pid, signal.SIGKILL)
        job.process.wait()


@pytest.fixture
def terminal():
    """The master's descriptor, and Popen options that make the terminal a child's own."""
    master, slave = open_terminal(100)
    yield master, {**controlled_by(slave), "start_new_session": True}
    os.close(master)
    os.close(slave)


def test_signals_for_simprof_are_passed_on(listener):
    job = listener()
    for number in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1,
                   signal.SIGALRM, signal.SIGPIPE, signal.SIGCHLD, signal.SIGRTMIN]:
        os.kill(job.pid, number)
        assert job.hear() == number
    assert job.finish() == []


@pytest.mark.parametrize("arguments", [[], ["in a group of its own"]])
def test_signal_for_the_group_arrives_once(listener, arguments):
    job = listener(*arguments)
    # Real-time signals queue, so a second copy cannot hide in the first.
    for send in [os.killpg, os.kill, os.killpg, os.killpg]:
        send(job.pid, signal.SIGRTMIN)
        assert job.hear() == signal.SIGRTMIN
    assert job.finish() == []


def test_ctrl_c_arrives_once(listener, terminal):
    master, options = terminal
    job = listener(**options)
    os.kill(job.pid, signal.SIGSTOP)  # so that a second copy would come after the first is taken
    wait_until(lambda: state(job.pid) == "T")
    os.write(master, b"\x03")
    assert job.hear() == signal.SIGINT
    os.kill(job.pid, signal.SIGCONT)
    assert job.finish() == [signal.SIGCONT]


@pytest.mark.parametrize("whom", ["group", "simprof", "guest"])
@pytest.mark.parametrize("stop", [signal.SIGTSTP, signal.SIGSTOP])
def test_simprof_stops_and_continues_with_the_guest(listener, stop, whom):
    job = listener()
    target = {"group": -job.pid, "simprof": job.pid, "guest": job.guest}[whom]
    for _ in range(60):  # so that some stops come while simprof still deals with a SIGCONT
        os.kill(job.guest if (stop, whom) == (signal.SIGSTOP, "simprof") else target, stop)
        report = wait_until(lambda: os.waitid(os.P_PID, job.pid, os.WSTOPPED | os.WNOHANG))
        assert report.si_status == stop
        wait_until(lambda: state(job.guest) == "T")
        os.kill(target, signal.SIGCONT)
        assert job.hear() == signal.SIGCONT
        wait_until(lambda: state(job.pid) != "T")
    assert job.finish() == []


def test_child_of_a_stopped_guest_can_still_fork_and_exec():
    waker = ("until read _ _ state _ </proc/$PPID/stat && [ $state = T ]; do :; done; "
             "/bin/echo waking; kill -CONT $$")
    result = run(SIMPROF, "--model=count", "sh", "-c", f"({waker}) & kill -STOP $$; wait; echo up")
    assert result.stdout == "waking\nup\n" and "unrecorded" not in result.stderr


def test_killing_simprof_leaves_only_the_guest(listener):
    job = listener()
    helper, = set(children(job.pid)) - {job.guest}
    job.process.kill()
    job.process.wait()
    wait_until(lambda: state(helper) in (None, "Z"))
    os.kill(job.guest, signal.SIGUSR1)
    heard = job.hear()
    os.kill(job.guest, signal.SIGRTMAX)
    assert heard == signal.SIGUSR1
    assert os.listdir() == []


def test_no_process_outlives_a_run(listener):
    job = listener()
    family = children(job.pid)
    job.finish()
    assert [state(pid) for pid in family] == [None, None]


def test_pid_1_passes_signals_on(listener):
    job = listener(wrapper=in_namespaces(*OWN_PIDS))
    simprof, = children(job.pid)
    os.kill(simprof, signal.SIGTERM)
    assert job.hear() == signal.SIGTERM
    assert job.finish(simprof) == []


def test_pid_1_reaps_orphans_and_reports_a_fatal_signal():
    commands = "orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do :; done; kill -TERM $$"
    result = run(*in_namespaces(*OWN_PIDS), SIMPROF, "-q", "-o", "out", "sh", "-c", commands,
                 check=False)
    assert result.returncode == 128 + signal.SIGTERM
    assert Profile("out").totals["Ir"] > 0


@pytest.mark.parametrize("flags, is_shown", [([], True), (["-q"], False)])
def test_progress_line(terminal, flags, is_shown):
    master, options = terminal
    command = [SIMPROF, *flags, "-o", "out", "sleep", "60" if is_shown else "1.5"]
    screen, is_ending = b"", False
    with subprocess.Popen(command, env={**os.environ, "TERM": "xterm"}, **options) as process:
        while process.poll() is None or select.select([master], [], [], 0)[0]:
            if select.select([master], [], [], 0.1)[0]:
                screen += os.read(master, 65536)
            if b" M/s" in screen and not is_ending:
                is_ending = True  # a second signal could kill simprof as it writes
                process.terminate()
    assert (b"1 thread" in screen) == is_shown
    if is_shown:
        reserved, restored = screen.rindex(b"\x1b[1;23r"), screen.rindex(b"\x1b[r")
        assert reserved < restored < screen.index(b"kcachegrind")
    else:
        assert screen == b""
