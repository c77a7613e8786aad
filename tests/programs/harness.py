"""What the end-to-end tests share: paths, running commands, and skipping for missing programs."""
import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SIMPROF_BUILD", ROOT / "build")).resolve()
SIMPROF = BUILD / "bin" / "simprof"
PYTHON = "/usr/bin/python3"
MODELS = ["count", "sim", "detail"]


def run(*command, check=True, timeout=120, input=None, **options):
    """Runs a command with its output captured as text. On a timeout its whole group is killed."""
    command = [os.fspath(word) if isinstance(word, (bytes, os.PathLike)) else str(word)
               for word in command]
    options.setdefault("stdin", subprocess.DEVNULL if input is None else subprocess.PIPE)
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    if options.setdefault("text", True):
        options.setdefault("errors", "surrogateescape")
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if check:
        assert process.returncode == 0, f"{command} gave {process.returncode}:\n{stderr}"
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def need(program):
    """The path of a program; the test is skipped without it."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@contextlib.contextmanager
def exclusive(folder):
    """Makes the folder, and keeps other workers out of it for the block."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def wait_until(condition, timeout=60):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out waiting"
        time.sleep(0.01)
    return value
