"""`./dev arm64` passes a command's arguments, streams, files and status through the emulator."""
import os
import signal
import subprocess
from pathlib import Path

from harness import ROOT, run, started

SCRIPT = """
uname -m; getconf PAGESIZE; printf '%s|' "$@"; echo; ls /sys/class/net
cat given - >copy; cat copy >&2
sleep 1000 &
exit 7
"""


def test_a_command_runs_as_if_it_were_local():
    data = os.urandom(300_000)
    Path("given").write_bytes(b"first")
    result = run(ROOT / "dev", "arm64", "--no-build", "--pages=16k", "sh", "-c", SCRIPT, "sh",
                 "a b", "$'\"", "--help", input=data, text=False, check=False, timeout=1500)
    assert result.stdout == b"aarch64\n16384\na b|$'\"|--help|\nlo\n"
    assert result.stderr.endswith(b"first" + data) and Path("copy").read_bytes() == b"first" + data
    assert result.returncode == 7


def test_ctrl_c_reaches_the_command():
    script = "trap 'echo kept >last; exit 5' INT; echo ready; while :; do sleep 1; done"
    with started(ROOT / "dev", "arm64", "--no-build", "--no-pmu", "sh", "-c", script,
                 stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(timeout=300) == 5
    assert Path("last").read_text() == "kept\n"
