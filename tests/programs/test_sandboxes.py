"""simprof inside sandboxes, and programs that enter one during a run."""
import json
import platform
import re
import shutil
from pathlib import Path

import pytest

from callgrind_file import Profile
from gvisor import in_gvisor
from harness import (ARCH, OWN_PIDS, PYTHON, SIMPROF, executable, in_namespaces, known_count, need,
                     need_module, only_on, run)
from perf_tools import real_perf

EXECUTE, READ_FILE, READ_FOLDER = 1, 4, 8


def profiled_programs(profile):
    return {Path(path).name for paths in profile.objects.values() for path in paths}


def test_gvisor_python_with_a_thread_and_a_child():
    result = in_gvisor("simprof", "-o", "out", PYTHON, "-Sc", """if 1:
        import _thread, os
        def work(): done.release()
        done = _thread.allocate_lock()
        done.acquire()
        _thread.start_new_thread(work, ())
        done.acquire()
        os.system("echo child")""")
    assert result.stdout == "child\n"
    assert "unknown  page faults" in result.stderr
    assert "does not count page faults" in result.stderr
    profile = Profile("out")
    assert "work" in profile.self_cost and "dash" in profiled_programs(profile)


def test_gvisor_a_new_threads_sleep_is_waiting(build_guest):
    in_gvisor("simprof", "-o", "out", build_guest("""
        #include <pthread.h>
        #include <unistd.h>
        void *nap(void *unused) { return usleep(1000000), unused; }
        int main(void) {
            pthread_t threads[8];
            for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, nap, 0);
            for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
        }""", "-pthread"))
    [sleep] = (cost for name, cost in Profile("out").self_cost.items() if "clock_nanosleep" in name)
    assert sleep["Wait"] > 10 * sleep["Kernel"]


def test_gvisor_gnuradio_writes_the_native_tone(monkeypatch, tmp_path):
    need_module("gnuradio")
    monkeypatch.setenv("HOME", str(tmp_path))
    command = [PYTHON, "/usr/share/gnuradio/examples/audio/dial_tone_wav.py", "-N", "48000"]
    run(*command, "native.wav")
    in_gvisor("simprof", "--model=count", "-o", "out", *command, "profiled.wav")
    assert Path("profiled.wav").read_bytes() == Path("native.wav").read_bytes()
    assert any("libgnuradio-analog" in name for name in profiled_programs(Profile("out")))


@pytest.mark.parametrize("options", [[], ["--repeatable"]])
def test_gvisor_stat_is_exact_and_makes_nothing_up(build_guest, options):
    source = f"{ARCH}/counts/recursion.S"
    result = in_gvisor("simprof", "stat", "-x,", "-e", "instructions,page-faults,context-switches",
                       *options, build_guest(source, "-nostdlib", "-static"))
    assert [line.split(",")[0] for line in result.stderr.splitlines()] == [
        str(known_count(source)), "<not supported>", "<not supported>"]


def test_gvisor_virtual_pmu(build_guest):
    source = f"{ARCH}/counts/recursion.S"
    program = build_guest(source, "-nostdlib", "-static")
    result = in_gvisor("sh", "-ec", f"""
        simprof -q -o /dev/null {build_guest("pmu/counting.c", "-pthread")} exact
        simprof -q -o /dev/null --model=count {real_perf()} stat -x, \\
            -e task-clock,page-faults,instructions {program} 2>&1
        simprof -q -o /dev/null sleep 600 &
        simprof stat -x, -e instructions -p $! true 2>&1""")
    clock, faults, instructions, attached = (
        line.split(",")[0] for line in result.stdout.splitlines())
    assert "<not supported>" not in (clock, attached) and faults == "<not supported>"
    assert int(instructions) == known_count(source)


@only_on("x86_64")
def test_gvisor_is_diagnosed_and_stepped(build_guest):
    program = build_guest("""
        void _start(void) {
            static char bytes[64];
            __asm__ volatile("rep stosb; mov $60, %%eax; xor %%edi, %%edi; syscall"
                             : : "D"(bytes), "c"(sizeof bytes));
        }""", "-nostdlib", "-static")
    result = in_gvisor("simprof", "validate", "--model=count", "--json", program, check=False)
    rows = {row["name"]: row for row in json.loads(result.stdout)["events"]}
    assert (rows["instructions"]["source"], rows["instructions"]["verdict"]) == (
        "single-step", "agree")
    assert "no perf events at all" in result.stdout


@pytest.mark.parametrize("rights", [EXECUTE, EXECUTE | READ_FILE | READ_FOLDER])
def test_landlock_decides_each_exec_as_it_does_natively(profile, build_guest, rights):
    shutil.copy(need("true"), "forbidden")
    command = [build_guest("programs/sandboxes/landlock.c"), rights, "/usr", "./forbidden",
               executable("script", "#!/usr/bin/true\n"), "/usr/bin/true"]
    native = run(*command, check=False)
    if native.returncode == 77:
        pytest.skip("this kernel's Landlock cannot confine files")
    assert native.stdout == "Permission denied\nPermission denied\nSuccess\n"
    profiled = profile(*command)
    assert profiled.result.stdout == native.stdout
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (6, 8):
        assert "true" in profiled_programs(profiled) and "natively" not in profiled.result.stderr
    else:
        assert "its sandbox forbids running simprof" in profiled.result.stderr


@pytest.mark.parametrize("is_privileged", [True, False])
@pytest.mark.parametrize("more", [[], OWN_PIDS], ids=["network", "network-and-pids"])
def test_processes_in_another_network_namespace_are_profiled(is_privileged, more):
    command = [*in_namespaces("--net", *more), "sh", "-c", "seq 3 | sort -r"]
    user = [] if is_privileged else [*in_namespaces(), "unshare", "--map-user=1000",
                                     "--map-group=1000"]
    result = run(*user, SIMPROF, "--model=count", "-o", "out", *command)
    assert result.stdout == "3\n2\n1\n" and "could not reach" not in result.stderr
    assert {"seq", "sort"} <= profiled_programs(Profile("out"))


@pytest.mark.parametrize("level", [1, 2])
def test_validate_where_memory_files_cannot_be_run(level):
    """The setting belongs to a PID namespace, so the host keeps its own."""
    wrapper = [need("unshare"), *OWN_PIDS, "sh", "-ec",
               f'[ $$ = 1 ]; echo {level} >/proc/sys/vm/memfd_noexec; exec "$@"', "sh"]
    if run(*wrapper, "true", check=False).returncode != 0:
        pytest.skip("this host does not allow the change")
    result = run(*wrapper, SIMPROF, "validate", "--model=count", "--repeat=2", check=False)
    assert re.search(r"(?m)^instructions:loop .* agree$", result.stdout), result.stderr


@pytest.mark.parametrize("target", ["$!", ""])
def test_control_waits_for_a_run_that_is_starting(target):
    result = run(*in_namespaces(*OWN_PIDS), "sh", "-ec", f"""
        (sleep 0.2; exec {SIMPROF} -q -o out --instr-atstart=no sleep 600) &
        {SIMPROF} control --instr=on {target}""")
    assert "Instrumentation: on" in result.stdout


def test_gvisor_threads_and_processes_take_turns(build_guest):
    races = build_guest("programs/repeatable/races.c", "-pthread")
    script = f"{races} race 700000 | cat; sleep 100 & kill $!; wait; {races} condition 100"
    command = ["simprof", "-q", "--repeatable", "--model=count", "-o", "out", "sh", "-c", script]
    first, second = in_gvisor(*command), in_gvisor(*command)
    assert first.stdout == second.stdout and first.stdout.endswith(" 100\n")
    assert "despite --repeatable" not in first.stderr
