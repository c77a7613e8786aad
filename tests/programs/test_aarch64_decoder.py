"""Holds the AArch64 decoder to Capstone and to GNU objdump. These tests run on any host."""
import random
import re
import struct
from pathlib import Path

import pytest

from assembly_text import EMULATED, NEXT, Description, describe
from harness import ROOT, need, run, write

DECODER = sorted(path for path in (ROOT / "isa/aarch64/decode").glob("*.c")
                 if path.name != "client_request.c")  # that one needs the processor's registers
CACHE = Path.home() / ".cache"
# Where an Arm host, a cross compiler and ./dev arm64 keep Arm programs.
FOLDERS = [Path("/usr/aarch64-linux-gnu/lib"),
           *(root / folder for root in (Path("/"), *CACHE.glob("simprof-arm64/*/root"))
             for folder in ("usr/bin", "lib/aarch64-linux-gnu"))]
# Besides SVE, SME and privileged instructions, these belong to extensions that programs are not
# told of: memory tagging, and those after Armv8.5.
HIDDEN = re.compile(r"""
    (\w+\ .*\b(z\d+|p\d+|za\w*)\b | (add|sub|ld|st|stz|st2|stz2)g[mp]?\b | irg | gmi | subps? | cmpp
     | (cpy|set)\w* | (ld|st)64b | bc\. | (rd|add)s?[vp]l | ([su]q)?(inc|dec|cnt)[bhwd]\b | cterm
     | udf | hlt | hvc | smc | dcps | eret | drps | t(start|commit|cancel|test) | wf[ei]t
     | sm(start|stop) | sysl?\b | mrs | msr | at\ | tlbi | dc | ic | [cd][fvp]p\ | rdffr | zero
     | (abs|cnt|ctz|[su]max|[su]min)\ [wx] | dsb\ \w+nxs)""", re.VERBOSE)


@pytest.fixture(scope="module")
def decode(tmp_path_factory):
    """decode(words) gives, for each word, our description or None, and Capstone's text."""
    program = tmp_path_factory.mktemp("decoder") / "describe_words"
    run(need("gcc"), "-O1", "-fsanitize=undefined", "-fno-sanitize-recover", "-D_GNU_SOURCE",
        f"-I{ROOT}", ROOT / "tests/aarch64/describe_words.c", *DECODER, "-lcapstone", "-o", program)

    def decode_words(words):
        lines = run(program, input=pack(words), text=False).stdout.decode().splitlines()
        assert len(lines) == len(words)
        return [(Description(*map(int, ours.split())) if ours else None, theirs)
                for ours, theirs in (line.split("\t", 1) for line in lines)]
    return decode_words


def pack(words):
    return struct.pack(f"<{len(words)}I", *words)


def binutils(name):
    return need(f"aarch64-linux-gnu-{name}")


def objdump(words):
    """The text of each word, which is empty if it is no instruction."""
    listing = run(binutils("objdump"), "-Dz", "-bbinary", "-maarch64", "--no-show-raw-insn",
                  write("words", pack(words))).stdout
    texts = re.findall(r"(?m)^ *\w+:\t(.*?)\s*(?://.*)?$", listing)
    assert len(texts) == len(words)
    return ["" if text.startswith(".inst") else text.replace("\t", " ") for text in texts]


def disagreement(word, ours, text):
    if not ours:
        return None if HIDDEN.match(text) else f"{word:08x} {text}: refused"
    if text == "orr x10, x10, x10":  # it changes nothing, and may end a client request
        return None if ours.ending == EMULATED else f"{text}: not emulated"
    ours = ours._replace(ending=NEXT) if ours.ending == EMULATED else ours
    differences = [f"{field} is {mine:#x}, not {theirs:#x}" for field, mine, theirs
                   in zip(ours._fields, ours, describe(text)) if mine != theirs]
    return f"{word:08x} {text}: {'; '.join(differences)}" if differences else None


def assert_agreement(words, descriptions, texts):
    found = {}  # one for each mnemonic
    for word, ours, text in zip(words, descriptions, texts):
        if text and (message := disagreement(word, ours, text)):
            found.setdefault(text.split()[0], message)
    assert not found, "\n".join(found.values())


def find_arm_file(pattern):
    for folder in FOLDERS:
        for path in sorted(folder.glob(pattern)):
            with open(path, "rb") as file:
                if file.read(20)[18:] == b"\xb7\0":
                    return path
    pytest.skip(f"no {pattern} for Arm is installed")


@pytest.mark.parametrize("pattern", ["libc.so.6", "libm.so.6", "python3.*[0-9]"])
def test_capstone_agrees_on_every_instruction_of_a_real_program(decode, pattern):
    run(binutils("objcopy"), "-Obinary", "-j.text", find_arm_file(pattern), "text")
    words = sorted({word for word, in struct.iter_unpack("<I", Path("text").read_bytes())})
    descriptions, texts = map(list, zip(*decode(words)))
    # Capstone 4 knows nothing after Armv8.0, so objdump stands in for it there.
    if newer := {index for index, text in enumerate(texts) if not text or text.startswith("hint")}:
        for index, text in zip(sorted(newer), objdump([words[index] for index in sorted(newer)])):
            texts[index] = text
    assert len(words) > 20_000 and len(newer) < len(words) / 100
    assert [hex(word) for word, ours, text in zip(words, descriptions, texts)
            if ours and not text] == []
    assert_agreement(words, descriptions, texts)


def sample_words():
    """Random words, random words in the crowded groups, and each row of our table filled in."""
    generator = random.Random(1)
    words = [generator.getrandbits(32) for _ in range(40_000)]
    for fixed, value in (0x0e, 0x0e), (0x0a, 0x08), (0xfe, 0xd6):
        words += [generator.getrandbits(32) & ~(fixed << 24) | value << 24 for _ in range(30_000)]
    words += [0xd5030000 | operation << 5 | 31 for operation in range(1 << 11)]
    rows = [row.replace(" ", "") for path in DECODER
            for row in re.findall(r'\{"[^"]*", +"([^"]+)"', path.read_text())]
    assert len(rows) > 200
    for row in rows:
        bits = re.sub("[a-zA-Z]", "-----", row)
        for attempt in range(150):
            word = int("".join(bit if bit in "01" else generator.choice("01") for bit in bits), 2)
            words.append(word ^ (attempt % 2) << generator.randrange(32))  # and its neighbours
    return words


def test_objdump_agrees_on_words_of_every_kind(decode):
    words = sample_words()
    descriptions, texts = [ours for ours, _ in decode(words)], objdump(words)
    assert_agreement(words, descriptions, texts)
    assert [text for ours, text in zip(descriptions, texts)
            if ours and HIDDEN.match(text) and not re.match("mrs|msr|dc|ic|setf", text)] == []
    # The decoder leaves reserved sizes and immediates for the processor to refuse, but it must not
    # take a reserved word for a branch or an access. objdump also refuses some words that are
    # only unpredictable: exclusives with stray bits, and ldpsw that names a register twice.
    assert [hex(word) for word, ours, text in zip(words, descriptions, texts)
            if ours and not text and (ours.ending or ours.addressing)
            and word >> 24 & 0x3f != 0x08 and word & 0xfe400000 != 0x68400000] == []
