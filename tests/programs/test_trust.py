"""No other user can speak for a run's collector or runtimes, during the run or after it."""
import contextlib
import os
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import PYTHON, ROOT, SIMPROF, children, run, started, wait_until

NOBODY = 65534
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
EVERYTHING_WORKS = "fork worked\nthe counter counts\nexec worked\n"


@pytest.fixture
def asker(build_guest):
    return build_guest("programs/trust/asker.c")


@contextlib.contextmanager
def stranger(*arguments, user=NOBODY):
    """Yields a function that ends the stranger and returns how much it got."""
    if os.geteuid() != 0:
        pytest.skip("only root can start a process as a second user")
    script = (ROOT / "tests/programs/trust/stranger.py").read_text()
    with started(PYTHON, "-I", "-c", script, *arguments, user=user, cwd="/", **PIPES) as process:
        assert process.stdout.readline() == "ready\n"
        yield lambda: int(process.communicate(timeout=60)[0])


@contextlib.contextmanager
def asking(*command):
    with started(SIMPROF, "run", "-q", "-o", "out", *command, **PIPES) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def socket_of(pid):
    return re.search(r"memfd:simprof:(\S+)", Path(f"/proc/{pid}/maps").read_text())[1]


def guest_of(process):
    return next(pid for pid in children(process.pid)
                if Path(f"/proc/{pid}/comm").read_text() != "signal-monitor\n")


def sockets_named(pattern):
    return re.findall(f"@({pattern})$", Path("/proc/net/unix").read_text(), re.MULTILINE)


def finish(process):
    process.stdin.close()
    output = process.stdout.read()
    process.wait(60)
    return output


def profiled_functions():
    return {name for path in Path().glob("out*") for name in Profile(path).self_cost}


@pytest.mark.parametrize("ending", ["finishes", "is killed"])
def test_a_survivor_never_asks_whoever_has_the_name_of_its_run(asker, ending):
    os.mkfifo("end")
    with asking("sh", "-c", 'exec 3<&0; "$0" <&3 & read end <end', asker) as process:
        name = socket_of(process.pid)
        if ending == "is killed":
            process.kill()
            process.wait(60)
        Path("end").write_text("\n")
        process.wait(60)
        wait_until(lambda: not sockets_named(name))
        with stranger("hold", name) as callers:
            assert finish(process) == "fork worked\nthe counter is dead\nexec worked\n"
            assert callers() == 0


def test_commands_refuse_another_user_who_has_the_name_of_a_run(asker):
    with asking(asker) as process:
        name, survivor = socket_of(process.pid), guest_of(process)
        process.kill()
        process.wait(60)
        wait_until(lambda: not sockets_named(name))
        with stranger("hold", name):
            for command in (["control", survivor], ["stat", "-p", survivor]):
                result = run(SIMPROF, *command, check=False)
                assert result.returncode != 0 and result.stdout == ""
                assert re.search("Permission denied|another user", result.stderr)
        finish(process)


def test_a_guest_that_is_waiting_for_its_collector_outlives_it(asker):
    with asking(asker) as process:
        name = socket_of(process.pid)
        known = set(sockets_named(name + r"\.\w+"))
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        process.stdin.close()
        wait_until(lambda: set(sockets_named(name + r"\.\w+")) - known)
        process.kill()
        assert finish(process) == "fork worked\nthe counter is dead\nexec worked\n"


@pytest.mark.parametrize("packet", ["", "00" * 16], ids=["silent", "guessing"])
def test_strangers_who_call_a_runtime_before_its_collector_get_nothing(asker, packet):
    with asking(asker) as process:
        name = socket_of(process.pid)
        known = set(sockets_named(name + r"\.\w+"))
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        process.stdin.close()
        [waiting] = wait_until(lambda: set(sockets_named(name + r"\.\w+")) - known)
        with stranger("call", waiting, 20, packet) as packets:
            process.send_signal(signal.SIGCONT)
            assert finish(process) == EVERYTHING_WORKS
            assert packets() == 0
    assert {"in_child", "before_dump", "after_exec"} <= profiled_functions()


@pytest.mark.parametrize("user, answers", [(NOBODY, 0), (0, 1)])
def test_the_socket_of_a_run_answers_only_its_own_user(asker, user, answers):
    region, control_status = 5, 6
    with asking(asker) as process:
        request = struct.pack("5I4xQ4096x", region, 0, control_status, 0, 0, process.pid)
        with stranger("call", socket_of(process.pid), 1, request.hex(), user=user) as packets:
            assert packets() == answers
        assert finish(process) == EVERYTHING_WORKS


def test_silent_strangers_do_not_disturb_a_run(asker):
    with asking(asker) as process, stranger("call", socket_of(process.pid), 600, "") as packets:
        assert finish(process) == EVERYTHING_WORKS
        assert packets() == 0
    assert {"in_child", "before_dump", "after_exec"} <= profiled_functions()


def test_a_program_under_landlock_keeps_its_collector(asker):
    native = run(asker, "landlock", check=False)
    if native.returncode == 77:
        pytest.skip("this kernel's Landlock cannot confine abstract sockets")
    with asking(asker, "landlock") as process:
        assert finish(process) == EVERYTHING_WORKS
    assert len(list(Path().glob("out*"))) == 2
    assert {"in_child", "before_dump", "after_exec"} <= profiled_functions()


def test_no_shared_file_can_be_shrunk(asker):
    with asking("--repeatable", asker) as process:
        shared = [path for path in Path(f"/proc/{process.pid}/fd").iterdir()
                  if os.readlink(path).startswith("/memfd:")]
        assert len(shared) == 3  # the record, the doorbell and the state of a repeatable run
        for path in shared:
            with pytest.raises(PermissionError):
                os.truncate(path, 0)
        assert finish(process) == EVERYTHING_WORKS
