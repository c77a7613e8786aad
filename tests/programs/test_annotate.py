"""simprof annotate: source, machine code, blocks, and what it says when one is missing."""
import os
import re
import shutil
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import run, write
from recordings import function_offsets, recording
from reporting import PROGRAM, ask, compile_program, loop_cost, refusal, valgrind

PROFILE = "callgrind.out.1"
INSTRUCTION = re.compile(r"^[ \d.,%]*?  ([0-9a-f]{4})  (\w+)", re.MULTILINE)


def objdump(program, function):
    text = run("objdump", f"--disassemble={function}", "--no-show-raw-insn", program).stdout
    return re.findall(r"^ +(\w+):\t(\w+)", text, re.MULTILINE)


@pytest.fixture
def profiled():
    program = compile_program()
    valgrind(PROFILE, "--dump-instr=yes", "--cache-sim=yes", "--branch-sim=yes", program)
    return program


def test_source_and_code_are_interleaved_in_blocks(profiled):
    text = ask("annotate", "spin").stdout
    ours, theirs = INSTRUCTION.findall(text), objdump(profiled, "spin")
    assert [address for address, _ in ours] == [address for address, _ in theirs]
    assert all(a.startswith(b) for (_, a), (_, b) in zip(ours, theirs))
    assert re.search(r"Share +Ir +L1m +LLm +Bm\n", text)
    loop = re.search(r"-- block 2: .*, run 100,000 times\n(.*\n)+?.*-- block 3", text)[0]
    assert re.search(loop_cost(PROFILE) + r" .* program.c:11  sink \+= i \* i;\n.* 100,000 .* mov",
                     loop)
    assert "(back to block 2)" in text and "No " not in text

    narrow = ask("annotate", "spin", COLUMNS="80").stdout
    assert re.search(r"Ir +L1m +LLm +Bm\n", narrow) and re.search(r" 100k .* imulq %\w+, %", narrow)

    coloured = ask("annotate", "spin", CLICOLOR_FORCE="1").stdout.splitlines()
    assert next(line for line in coloured if "imul" in line).startswith("\x1b[31m")
    assert "\x1b" not in next(line for line in coloured if "retq" in line)
    assert "imul" in (hot := ask("annotate", "--min-percent=50", "spin").stdout)
    assert "retq" not in hot and "2 cold blocks" in hot


def test_source_alone_with_calls_and_recursion(profiled):
    text = ask("annotate", "--source", "-eIr", "spin").stdout
    assert re.search(loop_cost(PROFILE) + r" +11 {10}sink \+= i \* i;", text)
    assert "imul" not in text
    cost = Profile(PROFILE).call_cost["main", "spin"]["Ir"]
    assert f"-> spin (1 call, {cost:,} Ir)" in ask("annotate", "main").stdout
    recursive = ask("annotate", "fib").stdout
    assert recursive.count("Calls      8,361") == 1 and "recursive)" in recursive


def test_missing_moved_and_changed_source(profiled):
    Path("moved").mkdir()
    shutil.move("program.c", "moved")
    text = ask("annotate", "spin").stdout
    assert f"No source: {profiled}.c: not found" in text and "program.c:11\n" in text
    text = ask("annotate", "--source-dir=moved", "spin").stdout
    assert "sink += i * i" in text and "changed after" not in text
    os.utime(profiled, (2000, 2000))
    assert "newer than the program" in ask("annotate", "--source-dir=moved", "spin").stdout
    os.utime(PROFILE, (1000, 1000))
    text = ask("annotate", "--source-dir=moved", "spin").stdout
    assert "program.c changed after the profile" in text and "If it was rebuilt" in text


def test_a_rebuilt_program_is_not_disassembled(profiled):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", profiled).stdout)[1]
    path = Path(PROFILE)
    path.write_text(path.read_text().replace("\ndesc:", f"\ndesc: Build ID: {build_id} {profiled}"
                                             "\ndesc:", 1))
    assert "imul" in ask("annotate", "spin").stdout
    compile_program(PROGRAM.replace("i * i", "i * i * i"))
    text = ask("annotate", "spin").stdout
    assert "it was rebuilt" in text and "imul" not in text and loop_cost(PROFILE) in text
    profiled.unlink()
    assert "No such file" in ask("annotate", "spin").stdout


def test_without_debug_information_or_addresses():
    program = compile_program(flags=["-O0"])
    text = ask("annotate", "spin", valgrind("out", "--dump-instr=yes", program)).stdout
    assert "no debug information" in text and "imul" in text
    text = ask("annotate", "spin", valgrind("out", compile_program())).stdout
    assert "--dump-instr=yes" in text and "sink += i * i" in text


def test_the_code_between_samples_is_shown():
    program = compile_program()
    code = objdump(program, "spin")
    multiply = next(int(address, 16) for address, name in code if name == "imul")
    jump = next(int(address, 16) for address, name in code if name == "jl")
    write("perf.data", recording(program, {7: "main"}, [
        (7, 1, [function_offsets(program)["spin"]]), (7, 90, [multiply]), (7, 9, [jump - 4])]))
    text = ask("annotate", "spin").stdout
    shown = [int(address, 16) for address, _ in INSTRUCTION.findall(text)]
    assert shown == [int(address, 16) for address, _ in code if int(address, 16) <= jump]
    assert "-- block 2: 90.00%" in text and "(back to block 2)" in text


NAMES = ["ns::Grid<float, 2>::at(int) const", "ns::at(char)", "scatter.constprop.0", "at_exit",
         "operator new(unsigned long)", "Parser.parse", "memcpy@@GLIBC_2.14", "int max<int>(int)"]


@pytest.mark.parametrize("symbol, found", [
    ("at", [1, 0]), ("ns::at", [1]), ("Grid::at", [0]), (NAMES[0], [0]), ("scatter", [2]),
    ("operator new", [4]), ("parse", [5]), ("memcpy", [6]), ("max", [7]), ("at_*", [3])])
def test_finding_the_symbol(symbol, found):
    path = write("out", "events: Ir\n" + "".join(f"fn={name}\n1 {cost + 1}\n"
                                                 for cost, name in enumerate(NAMES)))
    lines = ask("annotate", symbol, path).stdout.splitlines()
    assert [NAMES.index(line) for line in lines if line in NAMES] == found


def test_a_wrong_symbol_gets_a_suggestion():
    path = write("out", "events: Ir\nfn=x_mul\n1 1\n")
    assert "did you mean x_mul?" in refusal("annotate", "xmul", path)
    assert "inlined" in refusal("annotate", "something", path)
    assert "name a function" in refusal("annotate")
