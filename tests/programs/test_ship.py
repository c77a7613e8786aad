"""What users install: a prefix, the .deb and the tarball, with help, man page and completion."""
import re
import shlex
import shutil
from pathlib import Path

import pytest

from callgrind_file import Profile
from harness import BUILD, PYTHON, ROOT, SIMPROF, need, only_on, run


@pytest.fixture(scope="module")
def verbs(simprof):
    listing = simprof("--help").stdout.partition("Verbs:\n")[2].partition("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines()]
    assert "run" in names
    return names


def package(generator, pattern):
    run(need("cpack"), "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", Path.cwd())
    found, = Path().glob(pattern)
    return found


def check_installation(prefix):
    """Moves it, and runs the main job there."""
    prefix = Path(prefix).rename("moved to a new place").resolve()
    example = prefix / "share/doc/simprof/docs/examples/dial_tone.py"
    Path("link").symlink_to(prefix / "bin/simprof")
    result = run("./link", "-o", "out", PYTHON, example, "--seconds=0.1", env={})
    assert "350 Hz and 440 Hz" in result.stdout
    assert Profile("out").totals["Cycles"] > 0
    stand_ins = Path(run("./link", "--valgrind-path").stdout.strip())
    run(stand_ins / "valgrind", "--tool=callgrind", "--callgrind-out-file=out", "/bin/true", env={})
    assert prefix in stand_ins.parents and Profile("out").totals["Ir"] > 0
    assert (prefix / "include/simprof.h").exists()
    assert (prefix / "share/man/man1/simprof.1").exists()
    assert (prefix / "share/bash-completion/completions/simprof").exists()
    for program in [prefix / "bin/simprof", prefix / "libexec/simprof/runtime"]:
        run(need("objcopy"), "--strip-debug", program, "stripped")
        assert bytes(BUILD) not in Path("stripped").read_bytes(), f"{program} needs the build"
    return prefix


def test_install_to_a_prefix():
    run("cmake", "--install", BUILD, "--prefix", Path.cwd() / "prefix")
    check_installation("prefix")


def test_tarball_needs_only_glibc():
    shutil.unpack_archive(package("TGZ", "*.tar.gz"), "unpacked")
    top, = Path("unpacked").iterdir()
    prefix = check_installation(top)
    listing = run("ldd", prefix / "bin/simprof").stdout
    outside = {line.split()[0] for line in listing.splitlines()
               if "=>" in line and str(prefix) not in line}
    assert "libc.so.6" in outside and outside <= {"libc.so.6", "libm.so.6"}


def test_deb_depends_on_every_library_that_it_needs():
    need("dpkg-shlibdeps")
    deb = package("DEB", "*.deb")
    run("dpkg-deb", "--extract", deb, "root")
    prefix = check_installation("root/usr")
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout
    assert "libpfm4" in run("dpkg-deb", "--field", deb, "Recommends").stdout  # loaded on demand
    dynamic = run("readelf", "--dynamic", prefix / "bin/simprof").stdout
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    assert libraries
    for library in libraries:
        owners = re.findall(r"^[^:]+", run("dpkg-query", "--search", f"*/{library}").stdout, re.M)
        assert set(owners) & set(re.split(r"[ ,\n]", depends)), f"{library} is not in {depends}"


def test_missing_runtime_is_named():
    run("cmake", "--install", BUILD, "--prefix", Path.cwd())
    Path("libexec/simprof/runtime").unlink()
    result = run("bin/simprof", "true", check=False)
    assert result.returncode == 125 and "libexec/simprof/runtime" in result.stderr


def test_libraries_in_the_current_folder_are_not_loaded(simprof):
    Path("libc.so.6").write_text("no library")
    assert simprof("--version").stdout.startswith("simprof")


def test_version(simprof):
    version = re.search(r"project\(simprof VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert simprof("--version").stdout == f"simprof {version[1]}\n"


def test_every_verb_has_help_with_examples(simprof, verbs):
    for verb in verbs:
        text = simprof(verb, "--help").stdout
        assert text == simprof("help", verb).stdout
        assert text.startswith("usage: simprof") and "\nExamples:\n" in text, verb
        assert max(map(len, text.splitlines())) <= 100, verb


def test_man_page_has_every_option(simprof, verbs):
    result = run(need("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n",
                 BUILD / "share/man/man1/simprof.1")
    assert result.stderr == ""
    for verb in verbs:
        section = result.stdout.partition(f"\nSIMPROF {verb.upper()}\n")[2].split("\nSIMPROF ")[0]
        options = re.findall(r"--[a-z][-\w]+", simprof(verb, "--help").stdout)
        assert section and all(option in section for option in options), verb


def complete(line):
    words = [word for word in re.split(r" |(=)", line) if word] + [""] * line.endswith(" ")
    script = (f"source {ROOT}/tools/ship/completion.bash; COMP_WORDS=({shlex.join(words)}); "
              f"COMP_CWORD={len(words) - 1}; _simprof {SIMPROF}; echo \"${{COMPREPLY[@]}}\"")
    result = run("bash", "-c", script)
    assert result.stderr == ""
    return set(result.stdout.split())


@pytest.mark.parametrize("line, expected", [
    ("simprof --mod", "--model"),
    ("simprof run -q --sep", "--separate"),
    ("simprof --model=", "count fast sim detail"),
    ("simprof run --model=c", "count"),
    ("simprof --model d", "detail"),
    ("simprof --separate=processes,t", "processes,threads"),
    pytest.param("simprof --cpu=x86", "x86-64-v2 x86-64-v3", marks=only_on("x86_64")),
    pytest.param("simprof --cpu=neo", "neoverse-n1 neoverse-v2", marks=only_on("aarch64")),
    ("simprof stat --cpu h", "host"),
    ("simprof --cpu=F", ""),
    ("simprof --v", "--version --valgrind-path"),
    ("simprof record --re", "--repeatable --real-pids"),
    ("simprof validate --re", "--repeat"),
    ("simprof help ru", "run"),
    ("simprof --model=sim -o out sha256su", "sha256sum"),
    ("simprof run -- sha256su", "sha256sum"),
    ("simprof -o ", ""),
    ("simprof ls --mod", ""),
])
def test_completion(line, expected):
    assert complete(line) == set(expected.split())


def test_completion_offers_every_verb(verbs):
    assert complete("simprof ") >= set(verbs)
