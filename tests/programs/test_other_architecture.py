"""report, diff and annotate read profiles of either architecture's code, whatever the host."""
import re
import struct

import pytest

from harness import write

START = 0x10000
# For each e_machine, a loop of three instructions between a first and a last, as GNU as encodes it.
PROGRAMS = {
    "aarch64": (183, {"3f2303d5": "paciasp", "0200e1f8": "ldaddal x1, x2, [x0]",
                      "630400f1": "subs x3, x3, #1", "c1ffff54": "b.ne #0x10004",
                      "ff0b5fd6": "retaa"}),
    "x86_64": (62, {"53": "pushq %rbx", "f0480fc107": "lock xaddq %rax, (%rdi)",
                    "48ffc9": "decq %rcx", "75f6": "jne 0x10001", "c3": "retq"}),
}


def elf_file(machine, code):
    header = b"\x7fELF\2\1\1" + struct.pack("<9xHHIQQQIHHHHHH", 2, machine, 1, START, 64, 0, 0,
                                            64, 56, 1, 64, 0, 0)
    segment = struct.pack("<IIQQQQQQ", 1, 5, 120, START, START, len(code), len(code), 1)
    return header + segment + code


def make_profile(program, encodings, rounds):
    text, address = f"positions: instr line\nevents: Ir\nob={program}\nfl=???\nfn=loop\n", START
    for encoding, count in zip(encodings, [1, rounds, rounds, rounds, 1]):
        text += f"{address:#x} 0 {count}\n"
        address += len(encoding) // 2
    return write(f"{rounds}.out", text)


@pytest.mark.parametrize("architecture", PROGRAMS)
def test_code_is_shown_in_blocks(simprof, tmp_path, architecture):
    machine, texts = PROGRAMS[architecture]
    program = write(tmp_path / "program", elf_file(machine, bytes.fromhex("".join(texts))))
    before, after = (make_profile(program, texts, rounds) for rounds in (100, 200))
    page = simprof("annotate", "loop", before).stdout
    assert re.search(".*".join(map(re.escape, texts.values())), page, re.DOTALL), page
    assert "(back to block 2)" in page
    assert re.search(r"302 .*loop", simprof("report", before).stdout)
    assert re.search(r"\+300 .*loop", simprof("diff", before, after).stdout)
