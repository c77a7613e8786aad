"""Runs every linter on the given files and folders, or on all. `./dev lint` calls this."""
import json
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("SIMPROF_BUILD", ROOT / "build"))
EVERYTHING = ["isa", "vm", "tools", "reports", "tests", "docs", ".ci", "dev"]

# How clang reads AArch64 sources on another host. Libraries' headers are the same for both.
AS_AARCH64 = ["--target=aarch64-linux-gnu", "-idirafter", "/usr/include",
              "-DSIMPROF_HAS_DECODER_LIBRARY=0"]

Command = list[str]


def files_in(places: list[Path]) -> list[Path]:
    found = [*places, *(path for place in places if place.is_dir() for path in place.rglob("*"))]
    return sorted(path for path in found if path.is_file() and "__pycache__" not in path.parts)


def language(path: Path) -> str:
    if path.suffix:
        return path.suffix[1:]
    with path.open("rb") as file:
        first_line = file.readline(100)
    if not first_line.startswith(b"#!"):
        return ""
    return "py" if b"python" in first_line else "sh"


def tidy_commands(paths: list[Path]) -> list[Command]:
    """One for each file, largest first. Test programs are not in the build, and need no flags."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    # Most files are compiled twice, and checking one of the two is enough.
    built = {entry["file"]: entry for entry in reversed(entries)}
    database = BUILD / "lint"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(built.values())))
    tidy = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option",
            "--extra-arg=-Wno-ignored-optimization-argument"]
    return [[*tidy, "-p", str(database), str(path)] if str(path) in built
            else [*tidy, str(path), "--", f"-I{ROOT}", "-D_GNU_SOURCE",
                  "-isystem", sysconfig.get_path("include"),
                  *(AS_AARCH64 if "aarch64" in path.parts else [])]
            for path in sorted(paths, key=lambda path: -path.stat().st_size)
            if "x86_64" not in path.parts or os.uname().machine == "x86_64"]


def commands(paths: list[Path]) -> list[Command]:
    def written_in(*languages: str) -> list[Path]:
        return [path for path in paths if language(path) in languages]

    typed = [path for path in written_in("py") if ROOT / "tests" not in path.parents]
    batches = [
        (["mypy", "--strict", "--scripts-are-modules", f"--cache-dir={BUILD}/mypy"], typed),
        (["flake8"], written_in("py")),
        (["shellcheck"], written_in("sh", "bash")),
        (["clang-format", "--dry-run", "--Werror"], written_in("c", "h", "cpp")),
    ]
    whole = [[*command, *map(str, files)] for command, files in batches if files]
    return whole + tidy_commands(written_in("c"))


def passes(command: Command) -> bool:
    result = subprocess.run(command, cwd=ROOT, text=True, errors="replace",
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode != 0:
        print(f"{command[0]} failed:\n{result.stdout}", flush=True)
    return result.returncode == 0


def main() -> int:
    places = [Path(name).resolve() for name in sys.argv[1:]]
    if missing := [place for place in places if not place.exists()]:
        sys.exit(f"lint: there is no {missing[0]}")
    paths = files_in(places or [ROOT / name for name in EVERYTHING])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, commands(paths)))
    print(f"lint: {results.count(True)} of {len(results)} checks passed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
