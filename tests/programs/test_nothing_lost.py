"""However a run ends and whatever happens to its files, the profile stays whole."""
import os
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import OWN_PIDS, PYTHON, SIMPROF, in_namespaces, need, run

DOOMED = r"""
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
__attribute__((noipa)) void work(void) { for (volatile int i = 0; i < 100000; i++); }
__attribute__((noipa)) int inner(void) { work(); ENDING; return 1; }
__attribute__((noipa)) int outer(void) { return inner() + 1; }
int main(void) { return outer() + 1; }
"""

LIBRARY = "int NAME(int n) { volatile int sum = 0; while (n--) sum += n; return sum; }\n"
LOADER = r"""
#include <dlfcn.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    void *library = dlopen("./libwork.so", RTLD_NOW);
    ((int (*)(int))dlsym(library, "old_work"))(100000);
    dlclose(library);
    return system(argv[1]) != 0;
}
"""


@pytest.mark.parametrize("ending, status", [
    ("raise(SIGKILL)", -signal.SIGKILL),
    ("raise(SIGTERM)", -signal.SIGTERM),
    ("*(volatile int *)0 = 0", -signal.SIGSEGV),
    ("abort()", -signal.SIGABRT),
    ("_exit(7)", 7),
])
def test_sudden_end_leaves_a_whole_profile(profile, build_guest, ending, status):
    profiled = profile(build_guest(DOOMED, f"-DENDING={ending}", "-Wl,-z,now"), check=False,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)))
    assert profiled.result.returncode == status
    work = profiled.self_cost["work"]["Ir"]
    assert work > 100000
    for caller, callee in [("main", "outer"), ("outer", "inner")]:
        assert profiled.calls[caller, callee] == 1
        assert work < profiled.call_cost[caller, callee]["Ir"] == profiled.inclusive(callee)["Ir"]


def test_killed_child_is_in_the_profile(profile, build_guest):
    program = build_guest(DOOMED, "-DENDING=raise(SIGKILL)")
    assert profile("sh", "-c", f"{program}; {program}; true").calls["outer", "inner"] == 2


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("change", ["rm libwork.so", "mv new.so libwork.so",
                                    "cat new.so >libwork.so"])
def test_changed_library_never_gets_the_new_names(profile, build_guest, change, build_id):
    for name, function in [("libwork.so", "old_work"), ("new.so", "new_work")]:
        shutil.copy(build_guest(LIBRARY, f"-DNAME={function}", "-shared", "-fPIC",
                                f"-Wl,--build-id={build_id}"), name)
    profiled = profile(build_guest(LOADER, "-ldl"), change)
    assert "new_work" not in profiled.self_cost
    assert sum(cost["Ir"] for (path, _), cost in profiled.address_cost.items()
               if "libwork.so" in path) > 100000


@pytest.fixture
def on_small_disk(tmp_path):
    """Runs shell commands in a 64 KiB file system, which is copied to after/ at the end."""
    def run_commands(commands):
        Path("disk").mkdir()
        Path("spare").mkdir()
        wrapper = [*in_namespaces("--mount"), "sh", "-c"]
        mount = "mount -t tmpfs -o size=64k none disk"
        if run(*wrapper, mount, check=False).returncode != 0:
            pytest.skip("this host allows no tmpfs mount")
        return run(*wrapper, f"{mount}; (cd disk; {commands}); status=$?; cp -r disk after; "
                             "exit $status", SIMPROF,
                   env={**os.environ, "TMPDIR": str(tmp_path / "spare")}, check=False)
    return run_commands


@pytest.mark.parametrize("links", ["true", "ln out twin"])
def test_full_disk_keeps_the_earlier_file_and_the_data(on_small_disk, links):
    result = on_small_disk(f'echo earlier >out; {links}; "$0" -q -o out '
                           'sh -c "cat /dev/zero >filler 2>&-"')
    assert result.returncode == 125
    kept = re.fullmatch(r"simprof: cannot write out: No space left on device; "
                        r"the profile was kept in (.*)\n", result.stderr)
    assert Profile(kept[1]).totals["Ir"] > 0
    assert Path("after/out").read_text() == "earlier\n"
    assert set(os.listdir("after")) - {"twin"} == {"out", "filler"}


def test_disk_that_is_full_already_stops_the_run(on_small_disk):
    result = on_small_disk('cat /dev/zero >filler 2>&-; "$0" echo it ran')
    assert (result.returncode, result.stdout) == (125, "")
    assert "No space left on device" in result.stderr


@pytest.mark.parametrize("output", ["/dev/full", "gone/out"])
def test_profile_is_rescued_when_its_place_fails(simprof, tmp_path, output):
    Path("gone").mkdir()
    result = simprof("-o", output, "rmdir", "gone", check=False,
                     env={**os.environ, "TMPDIR": str(tmp_path)})
    kept, = os.listdir()
    assert result.returncode == 125 and f"kept in {tmp_path / kept}" in result.stderr
    assert Profile(kept).totals["Ir"] > 0


def test_earlier_file_stays_until_the_new_one_is_whole(simprof):
    Path("real").write_text("earlier\n")
    Path("real").chmod(0o640)
    Path("link").symlink_to("real")
    result = simprof("-o", "link", "sh", "-c", "cat real; ls -A; cd /")
    assert result.stdout == "earlier\nlink\nreal\n"
    assert sorted(os.listdir()) == ["link", "real"] and Path("link").is_symlink()
    assert Path("real").stat().st_mode & 0o777 == 0o640
    assert Profile("real").totals["Ir"] > 0


def test_profile_follows_the_guests_output_on_stdout(simprof):
    with open("both", "w") as both:
        simprof("-o", "/dev/stdout", "echo", "# from the guest", stdout=both)
    profile = Profile("both")
    assert profile.text.startswith("# from the guest\n") and profile.totals["Ir"] > 0


def test_profile_goes_into_a_named_pipe():
    os.mkfifo("pipe")
    run("sh", "-c", 'cat pipe >copy & "$0" -o pipe true; wait', SIMPROF)
    assert Profile("copy").totals["Ir"] > 0


@pytest.mark.parametrize("verb", ["run", "record"])
def test_output_on_a_file_system_without_shared_mappings(verb):
    """FUSE with direct I/O, which like WSL's Windows drives has no nameless files either."""
    Path("real").mkdir()
    Path("drive").mkdir()
    Path("real/out").write_text("earlier\n")
    # The file system's process ends with the PID namespace.
    wrapper = [*in_namespaces("--mount", *OWN_PIDS), "sh", "-ec"]
    mount = f"{need('bindfs')} --no-allow-other -o direct_io real drive; cd drive"
    if run(*wrapper, mount, check=False).returncode != 0:
        pytest.skip("this host allows no FUSE mount")
    attempt = "import mmap, os; mmap.mmap(os.open('out', os.O_RDWR), 0)"
    if run(*wrapper, f'{mount}; {PYTHON} -c "{attempt}"', check=False).returncode == 0:
        pytest.skip("this kernel maps such files after all")
    result = run(*wrapper, f'{mount}; "$0" {verb} -o out true; "$0" report out', SIMPROF)
    assert "ld-linux" in result.stdout and set(os.listdir("real")) - {"out.old"} == {"out"}
