"""The programs of workloads.py at one to two seconds natively, where translation no longer
dominates, two hard cases for a sampled model, and programs that it was not tuned on."""
import subprocess
from pathlib import Path

from accuracy_programs import COUNT_WORDS, PHP_ARRAYS, RUBY_HASHES, write_words
from workloads import FOLDER, PYTHON


def enlarged(name, scratch, changes):
    """Copies a workload's source with larger sizes in it."""
    text = (FOLDER / name).read_text()
    for small, large in changes.items():
        assert small in text, f"{name} no longer has {small}"
        text = text.replace(small, large)
    (scratch / name).write_text(text)
    return name


def interp(scratch):
    return [PYTHON, enlarged("interp.py", scratch,
                             {"25000": "150000", "fib(28)": "fib(31)", "**60000": "**200000"})]


def arrays(scratch):
    return [PYTHON, enlarged("arrays.py", scratch, {"500, 500": "1200, 1200", "262144": "2097152",
                                                    "1_000_000": "6_000_000"})]


def tone(scratch):
    return [PYTHON, enlarged("tone.py", scratch, {"4_000_000": "40_000_000"})]


def sqlite(scratch):
    return ["sqlite3", ":memory:",
            ".read " + enlarged("query.sql", scratch, {"< 100000": "< 500000"})]


def node(scratch):
    return ["node", enlarged("jit.js", scratch, {"1500000": "30000000"})]


def xz(scratch):
    (scratch / "xz.in").write_bytes(Path(PYTHON).read_bytes()[:4_000_000])
    return ["xz", "-6", "-T1", "-c", "xz.in"]


def compiler():
    return subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()


def cc1(scratch):
    subprocess.run(["g++", "-E", FOLDER / "long_unit.cpp", "-o", scratch / "unit.ii"], check=True)
    return [compiler(), "-quiet", "-O2", "-fpreprocessed", "unit.ii", "-o", "unit.s"]


def zstd(scratch):
    joined = b"".join(Path(path).read_bytes() for path in (PYTHON, "/usr/bin/perl", compiler()))
    (scratch / "zstd.in").write_bytes(joined[:30_000_000])
    return ["zstd", "-12", "-T2", "-B1M", "-c", "zstd.in"]


def compiled(name):
    def prepare(scratch):
        subprocess.run(["gcc", "-O2", "-g", FOLDER / f"{name}.c", "-o", scratch / name], check=True)
        return [f"./{name}"]
    return prepare


def on_words(*command):
    def prepare(scratch):
        write_words(scratch, 1_000_000)
        return list(command)
    return prepare


def on_binary(*command):
    return lambda scratch: [*command, PYTHON]


def clang(scratch):
    subprocess.run(["clang++", "-E", FOLDER / "unit.cpp", "-o", scratch / "unit.ii"], check=True)
    return ["clang++", "-fintegrated-cc1", "-O2", "-S", "-w", "unit.ii"]


LONG_WORKLOADS = {function.__name__: function
                  for function in (interp, arrays, tone, sqlite, xz, cc1, node, zstd)}
HARD_CASES = {name: compiled(name) for name in ("big", "phases")}
# --model=fast is never tuned on these. To study one, first replace the group.
HELD_OUT = {
    "bzip2": on_binary("bzip2", "-c"),
    "objdump": lambda scratch: ["objdump", "-d", "/usr/bin/perl"],
    "sort": on_words("sort", "--parallel=1", *["words.txt"] * 8),
    "gawk": on_words("gawk", COUNT_WORDS, *["words.txt"] * 2),
    "perl": on_words("perl", "-ne", r"$n{$1}++ while /(?=(\w+ \w+))\w+/g; "
                     "END { print scalar reverse sort keys %n }", "words.txt"),
    "ruby": lambda scratch: ["ruby", "-e", RUBY_HASHES.replace("400_000", "900_000")],
    "php": lambda scratch: ["php", "-n", "-r", PHP_ARRAYS.replace("400000", "2000000")],
    "clang": clang,
}
