"""A failed check of the runtime's ends the program with a notice, and the profile is kept."""
from callgrind_file import Profile
from harness import BUILD, need, run

# Overwrites a variable of the runtime's, as a stray store would. The argument is its offset.
DAMAGES_THE_RUNTIME = r"""
#include "tests/guests/check.h"

__attribute__((noinline)) void before_the_damage(void) {
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

int main(int argc, char **argv) {
    char line[PAGE];
    FILE *maps = fopen("/proc/self/maps", "r");
    do
        CHECK(fgets(line, sizeof line, maps));
    while (!strstr(line, "/runtime\n"));
    before_the_damage();
    *(volatile uint64_t *)(strtoul(line, NULL, 16) + strtoul(argv[1], NULL, 16)) = UINT64_MAX;
    syscall(SYS_brk, 0);
    return 0;
}
"""


def test_a_failed_check_gives_a_notice_and_a_profile(build_guest, simprof):
    [runtime] = BUILD.glob("libexec/**/runtime")
    symbols = [line.split() for line in run(need("nm"), runtime).stdout.splitlines()]
    [offset] = [symbol[0] for symbol in symbols if symbol[-1].split(".")[0] == "break_start"]
    result = simprof("run", "-q", "-o", "profile.out", build_guest(DAMAGES_THE_RUNTIME), offset,
                     check=False)
    assert result.returncode == 125
    assert 'internal failure: the check "break_start <= break_end" failed' in result.stderr
    assert Profile("profile.out").totals["Ir"] > 300000
    assert "before_the_damage" in simprof("report", "profile.out").stdout
