"""`simprof run` on ordinary programs, scripts and process trees."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import PYTHON, ROOT, SIMPROF, executable, need, run, wait_until

TREE = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#define WORK(name) \
    __attribute__((noipa)) void name(void) { for (volatile int i = 0; i < 1000; i++); }
WORK(in_parent) WORK(in_child) WORK(after_exec) WORK(in_thread)
static void *thread(void *unused) {
    pthread_setname_np(pthread_self(), "helper");
    in_thread();
    return unused;
}
int main(int argc, char **argv) {
    if (argc > 1)
        return after_exec(), 0;
    in_parent();
    if (fork() == 0)
        return in_child(), execl(argv[0], argv[0], "again", NULL);
    pthread_t id;
    pthread_create(&id, NULL, thread, NULL);
    pthread_join(id, NULL);
    int status;
    return wait(&status) < 0 || status != 0;
}
"""
STAGES = {"in_parent", "in_child", "after_exec", "in_thread"}


def ran_in(profile, name):
    return any(name in Path(path).name for paths in profile.objects.values() for path in paths)


def test_default_run_writes_a_profile_and_a_summary(simprof):
    result = simprof("sh", "-c", "echo $$")
    name = f"callgrind.out.{result.stdout.strip()}"
    assert os.listdir() == [name]
    profile = Profile(name)
    assert profile.headers["cmd"] == "sh -c echo $$"
    assert profile.events == ("Ir Dr Dw I1mr D1mr D1mw ILmr DLmr DLmw Bc Bcm Bi Bim Cycles "
                              "Syscalls Faults Kernel Wait Time Idle").split()
    assert f"{profile.totals['Ir']:,}" in result.stderr
    assert f"kcachegrind {name}" in result.stderr


def test_quiet_run_passes_input_output_and_status(profile):
    result = profile("-q", "sh", "-c", "cat; exit 42", input="a\nb", check=False).result
    assert (result.returncode, result.stdout, result.stderr) == (42, "a\nb", "")


def test_count_model_has_only_exact_events(profile):
    assert profile("--model", "count", "true").events == ["Ir", "Dr", "Dw", "Bc", "Bi", "Syscalls"]


def test_output_name_is_expanded(simprof):
    result = simprof("-qo%q{WHO}.%p.100%%", "/bin/sh", "-c", "echo $$", env={"WHO": "me"})
    assert os.listdir() == [f"me.{result.stdout.strip()}.100%"]


def test_options_after_the_command_are_its_own(simprof):
    assert simprof("run", "echo", "-q", "--help", "-o", "x").stdout == "-q --help -o x\n"


def test_example_gives_its_native_output(profile):
    example = ROOT / "docs" / "examples" / "dial_tone.py"
    run(PYTHON, example, "--seconds=0.5", "native.wav")
    profiled = profile(PYTHON, example, "--seconds=0.5", "profiled.wav")
    assert profiled.result.stdout == "24000 samples of dial tone: 350 Hz and 440 Hz\n"
    assert Path("profiled.wav").read_bytes() == Path("native.wav").read_bytes()
    assert ran_in(profiled, "libm.so")


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-static", "-static-pie"])
def test_a_process_tree_lands_in_one_profile(profile, build_guest, flags):
    profiled = profile(build_guest(TREE, "-pthread", flags))
    assert os.listdir() == [profiled.path.name]
    assert {stage: profiled.calls_to(stage) for stage in STAGES} == dict.fromkeys(STAGES, 1)
    assert len({profiled.self_cost[stage]["Ir"] for stage in STAGES}) == 1


@pytest.mark.parametrize("separate, output, names, groups", [
    ("processes", "out", r"out\.\d+(\.2)?", ["in_parent in_thread", "in_child", "after_exec"]),
    ("processes", "%p.out", r"\d+\.out(\.2)?", ["in_parent in_thread", "in_child", "after_exec"]),
    ("threads", "out", r"out-0[1-4]", STAGES),
    ("processes,threads", "out", r"out\.\d+-0[12]", STAGES),
])
def test_separate(simprof, build_guest, separate, output, names, groups):
    simprof(f"--separate={separate}", "-o", output, build_guest(TREE, "-pthread"))
    assert all(re.fullmatch(names, name) for name in os.listdir()), os.listdir()
    profiles = [Profile(name) for name in os.listdir()]
    found = [" ".join(sorted(STAGES & set(profile.self_cost))) for profile in profiles]
    assert sorted(found) == sorted(groups)
    if "threads" in separate:
        assert "Thread name: helper" in profiles[found.index("in_thread")].descriptions


SPAWNER = r"""
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#define WORK(name) __attribute__((noipa)) void name(void) {}
WORK(in_main) WORK(in_thread) WORK(before_exec) WORK(after_exec)
static void *spawn(void *program) {
    char *words[] = {program, "child", 0};
    pid_t child;
    in_thread();
    posix_spawn(&child, program, 0, 0, words, 0);
    wait(0);
    if (!vfork()) {
        before_exec();
        execv(program, words);
    }
    wait(0);
    return 0;
}
int main(int argc, char **argv) {
    pthread_t thread;
    if (argc > 1)
        return after_exec(), 0;
    in_main();
    pthread_create(&thread, 0, spawn, argv[0]);
    return pthread_join(thread, 0);
}
"""


@pytest.mark.parametrize("separate, parent", [
    ("processes", ["before_exec in_main in_thread"]),
    ("threads", ["before_exec in_thread", "in_main"]),
    ("processes,threads", ["before_exec in_thread", "in_main"]),
])
def test_vfork_children_are_processes(simprof, build_guest, separate, parent):
    result = simprof("--model=count", f"--separate={separate}", build_guest(SPAWNER, "-pthread"))
    assert "3 processes, 4 threads." in result.stderr
    stages = {"in_main", "in_thread", "before_exec", "after_exec"}
    found = [" ".join(sorted(stages & set(Profile(name).self_cost))) for name in os.listdir()]
    assert sorted(found) == ["after_exec", "after_exec", *parent]


def test_vfork_children_have_one_line_each_in_stat(simprof, build_guest):
    result = simprof("stat", "--per-thread", "-x,", "-e", "instructions",
                     build_guest(SPAWNER, "-pthread"))
    threads = [line.split(",")[0] for line in result.stderr.splitlines()]
    assert len(threads) == len(set(threads)) == 4


def test_script_runs_through_env_and_a_shim(profile, tmp_path):
    Path("shims").mkdir()
    executable("shims/python3", f'#!/usr/bin/env bash\nset -e\nhere="$(dirname "$0")"\n'
                                f'exec {PYTHON} "$@"\n')
    program = executable("script.py", "#!/usr/bin/env python3\nimport sys\nprint(sys.argv)\n")
    profiled = profile(program, "a b", "", env={"PATH": f"{tmp_path}/shims:/usr/bin:/bin"})
    assert profiled.result.stdout == "['./script.py', 'a b', '']\n"
    assert all(ran_in(profiled, name) for name in ["env", "bash", "dirname", "python3"])


def test_text_without_an_interpreter_line_goes_to_the_shell(profile):
    assert profile(executable("plain", 'echo "$0 $1"\n'), "x").result.stdout == "./plain x\n"


def test_path_search_passes_over_what_cannot_run(profile, tmp_path):
    for folder in "abc":
        Path(folder).mkdir()
    Path("a/tool").mkdir()
    Path("b/tool").write_text("not executable")
    executable("c/tool", "#!/bin/sh\necho found\n")
    path = ":".join(f"{tmp_path}/{folder}" for folder in "abc")
    assert profile("tool", env={"PATH": path}).result.stdout == "found\n"


def test_guest_inherits_exactly_what_simprof_did():
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.dup2(1, 7)
        os.close(0)

    report = ("import os, resource, signal;"
              "print(os.listdir('/proc/self/fd'), sorted(os.environ.items()),"
              " [resource.getrlimit(limit) for limit in range(16)],"
              " [signal.getsignal(number) for number in range(1, 32)],"
              " signal.pthread_sigmask(signal.SIG_BLOCK, []))")
    limits = [need("prlimit"), "--fsize=100000000:", "--nofile=200:"]
    options = {"preexec_fn": prepare, "close_fds": False, "env": {"A": "b"}}
    native = run(*limits, PYTHON, "-c", report, **options)
    assert run(*limits, SIMPROF, "-q", PYTHON, "-c", report, **options).stdout == native.stdout


def test_closed_stderr_does_not_spoil_the_profile():
    run("sh", "-c", 'exec "$0" -o out true <&- >&- 2>&-', SIMPROF)
    assert Profile("out").totals["Ir"] > 0


def test_reader_sees_the_guest_close_its_output():
    command = [SIMPROF, "-q", "sh", "-c", "echo early; exec >&-; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        os.set_blocking(process.stdout.fileno(), False)
        assert wait_until(process.stdout.read) == b"early\n"
        wait_until(lambda: process.stdout.read() == b"")
        assert process.poll() is None


def test_many_short_processes_need_few_descriptors(build_guest):
    program = build_guest(TREE, "-pthread", "-static")
    loop = f"for i in $(seq 300); do {program} short; done"
    result = run(need("prlimit"), "--nofile=128", SIMPROF, "--model=count", "-o", "out",
                 "sh", "-c", loop)
    assert "unrecorded" not in result.stderr
    assert Profile("out").calls_to("after_exec") == 300


def test_processes_beyond_the_descriptor_limit_run_unrecorded():
    crowd = """
        mkfifo gate; exec 3<>gate
        for i in $(seq 40); do (read line <&3; /bin/echo done) & done
        yes '' | head -n 40 >&3; wait"""
    result = run(need("prlimit"), "--nofile=32", SIMPROF, "-o", "out", "sh", "-c", crowd)
    assert result.stdout == "done\n" * 40
    assert result.stderr.count("some processes run unrecorded") == 1
    assert Profile("out").totals["Ir"] > 0


def test_a_survivor_goes_on_unrecorded(profile):
    os.mkfifo("gate")
    survivor = "(read line <gate; /bin/echo survived >result) >/dev/null 2>&1 &"
    assert "1 process is still running" in profile("sh", "-c", survivor).result.stderr
    Path("gate").write_text("go\n")
    wait_until(lambda: Path("result").exists() and Path("result").read_text() == "survived\n")


@pytest.mark.parametrize("words", ["list", "list --json", "control", "--cpu=list", "stat -qh"])
def test_a_listing_that_cannot_be_written_is_an_error(simprof, words):
    with open("/dev/full", "w") as full:
        result = simprof(*words.split(), stdout=full, check=False)
    assert result.returncode == 125 and "No space left" in result.stderr
