"""report, diff and annotate read profiles of either architecture's code, whatever the host."""
import re

import pytest

from harness import need, run, write

# A loop of three instructions between a first and a last, and what annotate is to show of them.
PROGRAMS = {
    "aarch64": ("paciasp; 1: ldaddal x1, x2, [x0]; subs x3, x3, 1; b.ne 1b; retaa",
                ["paciasp", "ldaddal x1, x2, [x0]", "subs x3, x3, #1", "b.ne #0x10004", "retaa"]),
    "x86_64": ("push %rbx; 1: lock xadd %rax, (%rdi); dec %rcx; jnz 1b; ret",
               ["pushq %rbx", "lock xaddq %rax, (%rdi)", "decq %rcx", "jne 0x10001", "retq"]),
}
LENGTHS = {"aarch64": [4, 4, 4, 4, 4], "x86_64": [1, 5, 3, 2, 1]}


def make_profile(name, architecture, program, rounds):
    addresses = [0x10000 + sum(LENGTHS[architecture][:index]) for index in range(5)]
    costs = "".join(f"{address:#x} 0 {count}\n"
                    for address, count in zip(addresses, [1, rounds, rounds, rounds, 1]))
    return write(name, f"positions: instr line\nevents: Ir\nob={program}\nfl=???\nfn=loop\n{costs}")


@pytest.mark.parametrize("architecture", PROGRAMS)
def test_code_is_shown_in_blocks(simprof, tmp_path, architecture):
    code, texts = PROGRAMS[architecture]
    options = ["-march=armv8.3-a"] if architecture == "aarch64" else []
    run(need(f"{architecture}-linux-gnu-as"), *options, "-o", "loop.o", input=f"loop: {code}\n")
    run(need(f"{architecture}-linux-gnu-ld"), "-Ttext=0x10000", "-e0", "loop.o", "-o", "program")
    before, after = (make_profile(f"{rounds}.out", architecture, tmp_path / "program", rounds)
                     for rounds in (100, 200))
    page = simprof("annotate", "loop", before).stdout
    assert re.search(".*".join(map(re.escape, texts)), page, re.DOTALL), page
    assert "(back to block 2)" in page
    assert re.search(r"302 .*loop", simprof("report", before).stdout)
    assert re.search(r"\+300 .*loop", simprof("diff", before, after).stdout)
