"""GNU Radio's own dial tones: Python on top, and a native thread for each block below."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import PYTHON, SIMPROF, run, started, wait_until
from regions_support import instructions_of

EXAMPLES = Path("/usr/share/gnuradio/examples/audio")


@pytest.fixture(autouse=True)
def gnuradio_at_home(monkeypatch, tmp_path):
    if not EXAMPLES.exists():
        pytest.skip("gnuradio is not installed")
    monkeypatch.setenv("HOME", str(tmp_path))


def oscillator_cost(profile):
    return sum(cost["Ir"] for name, cost in profile.self_cost.items()
               if any("libgnuradio-analog" in path for path in profile.objects[name]))


def test_wav_equals_the_native_one(simprof):
    command = [PYTHON, EXAMPLES / "dial_tone_wav.py", "-N", "480000"]
    run(*command, "native.wav")
    simprof("--separate=threads", "-o", "out", *command, "profiled.wav")
    assert Path("profiled.wav").read_bytes() == Path("native.wav").read_bytes()
    threads = [Profile(path) for path in Path().glob("out-*")]
    sources = [thread for thread in threads
               if any(text.startswith("Thread name: sig_source") for text in thread.descriptions)]
    assert len(sources) == 2
    assert all(oscillator_cost(source) > 480000 for source in sources)


def test_endless_tone_ends_with_ctrl_c(simprof):
    def waits_for_ctrl_c():
        assert process.poll() is None, process.stderr.read()
        stacks = simprof("control", "--stacks", process.pid, check=False).stdout
        return re.search(r"\] Event.wait\n.*\] _top_block_waiter.wait\n", stacks)

    with started(SIMPROF, "-o", "out", PYTHON, EXAMPLES / "dial_tone.py", "-O", "null", text=True,
                 stderr=subprocess.PIPE) as process:
        wait_until(waits_for_ctrl_c, timeout=200, pause=0.2)
        start = instructions_of(process.pid)
        wait_until(lambda: instructions_of(process.pid) > start + 10_000_000)
        os.killpg(process.pid, signal.SIGINT)
        summary = process.communicate(timeout=60)[1]
    assert process.returncode == 0, summary
    assert oscillator_cost(Profile("out")) > 48000
