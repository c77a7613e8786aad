"""Kept translations save time, and whatever happens to them changes no count."""
import mmap
import os
import random
import resource
import signal
import stat
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import (GUESTS, PYTHON, SIMPROF, compile_guest, in_namespaces, need, only_on, run,
                     started, write)
from reporting import report

pytestmark = only_on("x86_64")

FOLDER = Path("cache/simprof/translations")
HEADER = 304  # bytes of a snapshot that come before its contents
EXACT = ["Ir", "Dr", "Dw", "Bc", "Bi"]

# It prints where its code, the C library, its heap, its stack and the vDSO are, and then runs its
# arguments: a library to call, or one of the words below.
APP = r"""
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
static volatile unsigned sink;
__attribute__((noinline)) unsigned app_leaf(unsigned i) { return i % 3 ? i : sink; }
__attribute__((noinline)) void app_loop(void) {
    for (unsigned i = 0; i < 3000000; i++)
        sink += app_leaf(i);
}
__attribute__((noinline)) int app_answer(void) { return 0x11223344 + sink * 0; }
static void patch(void) {
    char *code = (char *)app_answer, *page = (char *)((uintptr_t)code & -4096);
    mprotect(page, 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
    *(char *)memchr(code, 0x44, 32) = 0x55;
    mprotect(page, 8192, PROT_READ | PROT_EXEC);
}
static void poke(void) {
    sink += pwrite(open("/proc/self/mem", O_RDWR), "\x66", 1,
                   (uintptr_t)memchr((char *)app_answer, 0x44, 32));
}
/* Only the child returns, once its parent has written to its code. */
static void be_poked(void) {
    int ends[2], child;
    char path[64];
    fflush(stdout);
    if (pipe(ends) || !(child = fork())) {
        sink += read(ends[0], path, 1);
        return;
    }
    sprintf(path, "/proc/%d/mem", child);
    sink += pwrite(open(path, O_RDWR), "\x66", 1, (uintptr_t)memchr((char *)app_answer, 0x44, 32));
    sink += write(ends[1], "", 1);
    _exit(wait(NULL) != child);
}
static void fail_to_exec(void) {
    static char argument[1 << 20];
    execl("/bin/true", "true", memset(argument, 'a', sizeof argument - 1), NULL);
    mprotect((void *)((uintptr_t)app_leaf & -4096), 4096, PROT_READ | PROT_EXEC);
    app_loop();
}
/* Puts new code at the address that the environment names, and calls it. */
static int generate(void) {
    uintptr_t address = strtoull(getenv("PLACE"), NULL, 16);
    if (mmap((void *)(address & -4096), 8192, PROT_READ | PROT_WRITE | PROT_EXEC,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
        return -1;
    memcpy((void *)address, "\xb8\x63\0\0\0\xc3", 6);
    return (int)address;
}
int main(int argc, char **argv) {
    printf("%p %p %p %p %lx\n", main, printf, malloc(1), &argc, getauxval(AT_SYSINFO_EHDR));
    app_loop();
    for (int i = 2; i < argc; i++) {
        int (*volatile function)(void) = app_answer;
        if (!strcmp(argv[i], "patch"))
            patch();
        else if (!strcmp(argv[i], "poke"))
            poke();
        else if (!strcmp(argv[i], "be-poked"))
            be_poked();
        else if (!strcmp(argv[i], "exec"))
            fail_to_exec();
        else if (!strcmp(argv[i], "generate") && generate() != -1)
            function = (int (*)(void))strtoull(getenv("PLACE"), NULL, 16);
        else if (!strcmp(argv[i], "empty"))
            sink += system("for file in cache/simprof/translations/*; do : > $file; done");
        else if (*argv[i] == '.')
            function = dlsym(dlopen(argv[i], RTLD_NOW), "library_entry");
        printf("%x %p\n", function(), function);
    }
}
"""
LIBRARY = """
__attribute__((noinline)) int library_%s(void) { return %d; }
int library_entry(void) { return library_%s() + 1; }
"""
COUNTING_LIBRARY = """
__attribute__((used)) static volatile int one, other;
int library_entry(void) { for (int i = 0; i < 99; i++) %s++; return 0; }
"""


def settle():
    """A file that has only just been written may be written again unnoticed."""
    time.sleep(0.1 if os.stat(write("clock", "")).st_ctime_ns % 10**9 else 2.1)


def make_library(path, name, value):
    built = compile_guest(LIBRARY % (name, value, name), "-O1", "-shared", "-fPIC",
                          "-Wl,--build-id=0x12345678")
    os.utime(write(path, built.read_bytes()), (1e9, 1e9))
    settle()


class Run:
    def __init__(self, *words, options=("--model=count",), size="1G", wrapper=(), env=(), **more):
        result = run(*wrapper, SIMPROF, "-q", "-o", "out", *options, "./app", "first", *words,
                     env={**os.environ, "SIMPROF_CACHE_SIZE": size, **dict(env)}, **more)
        assert result.stderr == ""
        first, *rest = [line.split() for line in result.stdout.splitlines()]
        self.code, self.heap, self.stack, self.vdso = first[:2], *first[2:]
        self.answers = [int(line[0], 16) for line in rest]
        self.addresses = [line[1] for line in rest]
        self.counts = own_counts(Profile("out"))


def own_counts(profile):
    """The C library's depend on how the stack is aligned."""
    def is_own(name):
        return name.startswith(("app_", "library_"))
    return ({name: [cost[event] for event in EXACT]
             for name, cost in profile.self_cost.items() if is_own(name)},
            {pair: (count, profile.call_cost[pair]["Ir"])
             for pair, count in profile.calls.items() if all(map(is_own, pair))})


def kept():
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in FOLDER.iterdir()}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch, in_empty_folder):
    if Path("/proc/sys/kernel/randomize_va_space").read_text() == "0\n":
        pytest.skip("addresses are not random here, so no translations are kept")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write("app", compile_guest(APP, "-O1", "-pie", "-fPIE", "-ldl").read_bytes()).chmod(0o755)
    settle()


@pytest.mark.parametrize("options", [["--model=count"], ["--model=sim"], ["--model=fast"]], ids=str)
def test_a_second_run_starts_from_the_first_and_counts_the_same(options):
    uncached = Run(options=options, size="0")
    assert not FOLDER.exists() and uncached.counts[1]["app_loop", "app_leaf"][0] == 3000000
    first = Run(options=options)
    files = kept()
    second = Run(options=options)
    assert first.counts == second.counts == uncached.counts
    assert uncached.code != first.code == second.code
    assert len(files) == 1 and kept() == files
    assert stat.S_IMODE(FOLDER.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in FOLDER.iterdir()} == {0o600}


def test_every_process_gets_the_snapshot_wherever_the_kernel_puts_it(build_guest):
    """With 28 random bits, one process in 140 lands on the snapshot, and has to start over."""
    probe = build_guest(r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/auxv.h>
    #include <sys/prctl.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        char name[16];
        prctl(PR_GET_NAME, name);
        printf("%p %p;", main, printf);
        printf("%s %s %s %s", name, (char *)getauxval(AT_EXECFN), argv[1], getenv("WORD"));
        for (int fd = 0; fd < 64; fd++)
            printf(" %d", dup2(fd, fd));
        puts("");
    }""", "-pie", "-fPIE")
    settle()
    loop = ["sh", "-c", 'for i in $(seq $1); do WORD=two "$0" one; done', probe]
    lines = run(SIMPROF, "-q", "-o", "out", "--model=count", *loop, "1000").stdout.splitlines()
    assert len(lines) == 1000 and len(set(lines)) == 1
    assert lines[0].split(";")[1] == run(*loop, "1").stdout.strip().split(";")[1]


def test_the_heap_and_the_stack_stay_random():
    runs = [Run() for _ in range(4)]
    assert all(each.code == runs[0].code for each in runs)
    assert len({each.heap for each in runs[1:]}) > 1 and len({each.stack for each in runs[1:]}) > 1


@pytest.mark.parametrize("options", [["--repeatable"], ["--cpu=valgrind"],
                                     ["--toggle-collect=app_loop"]], ids=str)
def test_some_kinds_of_run_keep_nothing(options):
    Run(options=options)
    assert not FOLDER.exists()


def test_a_process_without_random_addresses_neither_loads_nor_saves():
    wrapper = [need("setarch"), "-R"]
    if run(*wrapper, "true", check=False).returncode:
        pytest.skip("the personality cannot be changed here")
    fixed = Run(wrapper=wrapper)
    assert not kept()
    assert Run().code != fixed.code == Run(wrapper=wrapper).code


def test_a_library_that_is_rewritten_with_the_same_size_time_and_build_id_runs_its_new_code():
    make_library("one.so", "old", 10)
    assert Run("./one.so").addresses == Run("./one.so").addresses
    make_library("one.so", "new", 20)
    changed = Run("./one.so")
    assert changed.answers == [21] and changed.counts == Run("./one.so", size="0").counts


def test_data_keeps_its_names_in_a_second_run_and_in_a_rewritten_library():
    def writes(*words):
        code = Run(*words, options=["--data"]).code
        rows = report("--sort=data", "-n", 0, "out")["rows"]
        return code, {row["data"]: row["self"]["Dw"] for row in rows
                      if row["data"] in ("sink", "one", "other") and row["self"]["Dw"]}

    found = []
    for name in "one", "other":
        built = compile_guest(COUNTING_LIBRARY % name, "-O1", "-shared", "-fPIC")
        write("one.so", built.read_bytes())
        settle()
        found += [writes("./one.so"), writes("./one.so")]
    found.append(writes())
    assert all(code == found[0][0] for code, _ in found)
    assert [counts for _, counts in found] == [
        {"sink": 3000000, **more} for more in [{"one": 99}] * 2 + [{"other": 99}] * 2 + [{}]]


def test_libraries_may_come_in_another_order_or_not_at_all():
    make_library("one.so", "one", 10)
    make_library("two.so", "two", 20)
    assert Run("./one.so", "./two.so").answers == [11, 21]
    for words, answers in [([], []), (["./two.so"], [21]), (["./two.so", "./one.so"], [21, 11]),
                           (["./one.so", "./two.so"], [11, 21])]:
        warm = Run(*words)
        assert warm.answers == answers and warm.counts == Run(*words, size="0").counts


def test_other_code_may_come_where_a_library_is_awaited():
    make_library("one.so", "one", 10)
    first = Run("./one.so")
    second = Run("generate", env={"PLACE": first.addresses[0]})
    assert second.code == first.code and second.addresses == first.addresses
    assert second.answers == [99] and "library_entry" not in second.counts[0]


def test_a_patch_holds_for_the_process_that_made_it_and_no_other():
    assert Run("patch").answers == [0x11223355]
    assert Run("plain").answers == [0x11223344]
    assert Run("plain", "patch").answers == [0x11223344, 0x11223355]


@pytest.mark.parametrize("poke", ["poke", "be-poked"])
def test_so_does_one_that_is_made_through_proc(poke):
    if run("./app", "first", poke).stdout.split()[5] != "11223366":
        pytest.skip("this kernel does not let a process write to its code through /proc")
    assert [Run(word).answers for word in (poke, "plain", "poke")] == [
        [0x11223366], [0x11223344], [0x11223366]]


def test_a_library_on_tmpfs_that_is_changed_through_a_mapping_runs_its_new_code():
    if not os.access("/dev/shm", os.W_OK) or os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC:
        pytest.skip("no program can be run from /dev/shm here")
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        make_library(file.name, "one", 0x51627384)
        os.symlink(file.name, "one.so")
        assert Run("./one.so").addresses == Run("./one.so").addresses
        with mmap.mmap(file.fileno(), 0) as mapping:
            mapping[mapping.find(bytes.fromhex("84736251"))] = 0
        assert Run("./one.so").answers == [0x51627301]


def test_a_process_goes_on_unharmed_after_an_exec_that_saved_and_failed():
    assert Run("exec").counts == Run("exec", size="0").counts


def test_the_vdso_keeps_its_place_among_the_libraries():
    first, second = Run(), Run()
    mappings = Path("/proc/self/smaps").read_text()
    if "[vvar]" not in mappings or " sl " in mappings:
        pytest.skip("this kernel's vDSO cannot be moved")
    assert second.vdso == first.vdso


def test_a_call_that_starts_fibers_and_later_returns_costs_the_same_in_a_second_run(build_guest,
                                                                                    profile):
    program = build_guest("programs/stacks/switchers.c", "-Wl,-z,now")
    settle()
    first, second = [profile("--model=count", program, "both") for _ in range(2)]
    assert len(kept()) == 1
    assert second.call_cost["call_on", "outer"] == first.call_cost["call_on", "outer"]


def test_a_signal_for_another_thread_during_the_saving_changes_no_status():
    write("job.py", "import decimal, json, os, signal, threading, time\n"
                    "threading.Thread(target=time.sleep, args=(99,), daemon=True).start()\n"
                    "print(os.getpid(), flush=True)\n"
                    "os.read(0, 1)\n"
                    "os._exit(0)\n")
    with started(SIMPROF, "-q", "-o", "out", PYTHON, "-S", "job.py",
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        guest = os.pidfd_open(int(process.stdout.readline()))
        process.stdin.close()
        while process.poll() is None and not any(FOLDER.iterdir()):
            pass
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(guest, signal.SIGTERM)
        os.close(guest)
        assert process.wait() == 0


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 0x80]) + data[place:][1:]


@pytest.mark.parametrize("damage", [
    lambda data: b"",
    lambda data: data[:len(data) // 2],
    lambda data: data + b"\n",
    lambda data: data[:HEADER] + bytes(len(data) - HEADER),
    lambda data: data[:HEADER] + b"\xff" * (len(data) - HEADER),
    lambda data: data[:HEADER] + random.Random(1).randbytes(len(data) - HEADER),
    *[lambda data, share=share: flipped(data, int(len(data) * share))
      for share in (0.01, 0.2, 0.5, 0.8)],
    lambda data: flipped(data, 20),
    lambda data: flipped(data, -1),
])
def test_a_damaged_snapshot_is_replaced(damage):
    first = Run(options=["--model=sim"])
    [path] = FOLDER.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    second, third = Run(options=["--model=sim"]), Run(options=["--model=sim"])
    assert first.code != second.code == third.code
    assert first.counts == second.counts == third.counts


@pytest.mark.parametrize("damaged_at", [None, 0.1, 0.9])
def test_a_snapshot_that_two_threads_read_is_checked_whole_and_leaves_one_thread(damaged_at):
    def threads():
        return run(SIMPROF, "-q", "-o", "out", "--model=count", PYTHON, "-c",
                   "import os; print(len(os.listdir('/proc/self/task')))").stdout

    assert threads() == "1\n"
    [path] = FOLDER.iterdir()
    data = path.read_bytes()
    assert len(data) > 4 << 20
    if damaged_at:
        path.write_bytes(flipped(data, int(len(data) * damaged_at)))
    before = kept()
    assert threads() == "1\n"
    assert (kept() != before) == bool(damaged_at)


def test_a_filter_that_kills_whoever_chooses_a_cpu_does_no_harm(build_guest):
    hardened = build_guest("""
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        struct sock_filter code[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_setaffinity, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
               prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) ||
               execv(argv[1], argv + 1);
    }""")
    for _ in "first", "second":
        assert run(hardened, SIMPROF, "-q", "-o", "out", PYTHON, "-c", "print(7)").stdout == "7\n"
    assert kept()


@pytest.mark.parametrize("opened", ["file", "folder"])
def test_what_others_may_write_is_not_used(opened):
    first = Run()
    (next(FOLDER.iterdir()) if opened == "file" else FOLDER).chmod(0o777)
    assert Run().code != first.code


@pytest.mark.parametrize("ending", ["", ".next"])
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir,
                                  lambda path: os.symlink("../../../mine", path)],
                         ids=["pipe", "folder", "link"])
def test_something_else_in_a_files_place_does_no_harm(make, ending):
    first = Run()
    write("mine", "text")
    [path] = FOLDER.iterdir()
    path.unlink()
    make(f"{path}{ending}")
    assert Run().counts == first.counts and Path("mine").read_text() == "text"


def test_a_snapshot_that_is_emptied_during_the_run_does_no_harm():
    first = Run("plain", "plain")
    second = Run("empty", "plain")
    assert second.code == first.code and second.counts == first.counts


@pytest.mark.parametrize("options", ["ro,mode=700", "size=64k,mode=700"])
def test_a_read_only_or_full_folder_costs_only_time(options):
    FOLDER.mkdir(parents=True)
    script = f'mount -t tmpfs -o {options} none {FOLDER} && "$@" && ls {FOLDER} > left'
    limited = Run(wrapper=[*in_namespaces("--mount"), "sh", "-c", script, "sh"])
    assert limited.counts == Run(size="0").counts and Path("left").read_text() == ""


def test_a_limit_on_the_size_of_files_ends_no_process():
    run(SIMPROF, "-q", "-o", "out", "sh", "-c", "ulimit -f 100; ./app first; ./app first")
    assert all(path.stat().st_size <= 100 * 512 for path in FOLDER.iterdir())


def test_the_cache_stays_within_its_bound():
    FOLDER.mkdir(parents=True, mode=0o700)
    for age in (1, 2, 3):
        os.utime(write(FOLDER / f"old{age}", bytes(4 << 20)), (1e9 - age, 1e9 - age))
    assert Run(size="11M").code == Run(size="11M").code
    assert sum(path.stat().st_size for path in FOLDER.parent.glob("*/*")) <= 11 << 20
    assert "old1" in kept() and "old3" not in kept()


def test_a_snapshot_that_would_crowd_out_the_rest_is_not_saved():
    assert Run(size="1M").code != Run(size="1M").code and not kept()


def test_the_processes_of_one_run_share_their_translations():
    result = run(SIMPROF, "-q", "-o", "out", "sh", "-c", "./app; ./app; ./app")
    assert len({tuple(line.split()[:2]) for line in result.stdout.splitlines()}) == 1
    assert Profile("out").calls["app_loop", "app_leaf"] == 9000000


def test_runs_can_fill_the_cache_at_the_same_time():
    expected = Run(size="0").counts
    with ExitStack() as stack:
        runs = [stack.enter_context(started(SIMPROF, "-q", "--model=count", "-o", f"out{i}",
                                            "./app", "first")) for i in range(6)]
        assert [process.wait() for process in runs] == [0] * 6
    assert all(own_counts(Profile(f"out{i}")) == expected for i in range(6))
    assert len(kept()) == 1 and Run().counts == expected


def test_another_limit_on_the_stack_gets_translations_of_its_own():
    def limit():
        hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
        resource.setrlimit(resource.RLIMIT_STACK, (4 << 20, hard))
    assert Run(preexec_fn=limit).code != Run().code


@pytest.mark.parametrize("has_debug_file", [True, False])
def test_python_lines_are_the_same_in_a_second_run(profile, has_debug_file):
    python = PYTHON if has_debug_file else "./python3"
    if not has_debug_file:
        run(need("objcopy"), "--remove-section=.note.gnu.build-id", PYTHON, python)
    write("job.py", "def step(n):\n    return [i * i for i in range(n)]\n"
                    "def steps():\n    yield from map(step, range(300))\n"
                    "print(sum(map(len, steps())))\n")
    first, second = [profile("--model=count", python, "-S", "job.py",
                             env={**os.environ, "PYTHONHASHSEED": "0", "PYTHONHOME": "/usr"})
                     for _ in range(2)]
    assert len(kept()) == 1 and second.calls_to("step") == 300
    assert second.callers("step") == first.callers("step")
    assert second.callers("step.<locals>.<listcomp>") == {"step": 300}
    lines = [place for place in first.line_cost if place[0].endswith("job.py")]
    assert len(lines) >= 3
    assert [second.line_cost[place]["Ir"] for place in lines] == pytest.approx(
        [first.line_cost[place]["Ir"] for place in lines], rel=0.01)


def test_estimates_do_not_drift_in_a_second_run(profile):
    """A small program runs most branches only a few times, and so shows most of any bias."""
    def totals():
        return profile("-q", "perl", "-e1", env={**os.environ, "PERL_HASH_SEED": "0"}).totals
    need("perl")
    first, second = [], []
    for _ in range(12):
        first.append(totals())
        second.append(totals())
        next(FOLDER.iterdir()).unlink()
    # Runs differ by 0.8% in mispredictions and 2% in faults. Without care, the bias is 5% and 30%.
    for event, tolerance in [("Bcm", 0.02), ("I1mr", 0.01), ("D1mr", 0.01), ("Faults", 0.1)]:
        assert statistics.mean(each[event] for each in second) == pytest.approx(
            statistics.mean(each[event] for each in first), rel=tolerance), event


@pytest.mark.parametrize("source", [source for source in GUESTS.values() if source[-1] != "S"])
def test_guest_behaves_in_a_second_run_too(build_guest, simprof, source):
    program = build_guest(source, "-O1", "-pthread", "-lm", "-ldl")
    native = run(program, check=False)
    if native.returncode:
        pytest.skip(native.stderr.strip())
    for _ in range(2):
        result = simprof("-q", "-o", "out", program)
        assert result.stdout == native.stdout and "simprof's memory" not in result.stderr
