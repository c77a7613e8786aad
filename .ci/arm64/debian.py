"""Builds a Debian arm64 system from package files, without running any of their scripts.

The result is a folder in the user's cache, which every checkout shares:

    root/               the unpacked system, which is also the cross compiler's sysroot
    root.img            the same as a disk
    kernel-4k, -16k     a kernel for each page size
    modules-4k, -16k    an initramfs with BusyBox and the modules that this kernel needs
"""
import fcntl
import hashlib
import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LISTS = Path(__file__).resolve().parents[1] / "packages"
CACHE = Path.home() / ".cache/simprof-arm64"  # not $XDG_CACHE_HOME, which the tests replace
LIBRARIES = "usr/lib/aarch64-linux-gnu"

# Raise this when a change here makes the systems that are already built unfit for use.
REVISION = 1

KERNELS = {"4k": "linux-image-6.12-arm64|linux-image-arm64",
           "16k": "linux-image-6.12-arm64-16k|linux-image-arm64-16k"}
MODULES = ["virtio_mmio", "virtio_blk", "virtio_console", "crc32c_generic", "ext4", "9pnet_virtio",
           "9p"]

# The links that the packages' scripts would have made.
ALTERNATIVES = {
    "usr/bin/awk": "mawk", "usr/bin/cc": "gcc", "usr/bin/c++": "g++", "usr/bin/lua": "lua5.4",
    "usr/bin/which": "which.debianutils", "var/run": "../run",
    **{f"usr/bin/{name}": f"../lib/jvm/default-java/bin/{name}" for name in ("java", "javac")},
    **{f"{LIBRARIES}/{name}": f"openblas-pthread/{name}"
       for name in ("libblas.so.3", "liblapack.so.3", "libopenblas.so.0")},
}


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, encoding="utf-8")


def wanted_packages() -> list[str]:
    entries = set()
    for name in ("build.txt", "test.txt", "arm64/machine.txt"):
        for line in (LISTS / name).read_text().splitlines():
            words = line.partition("#")[0].split()
            if words and words[1:] in ([], ["[arm64]"]):
                entries.add(words[0])
    return sorted(entries)


class Apt:
    """Fetches arm64 packages from the host's Debian mirrors, leaving the host's own state alone."""

    def __init__(self, folder: Path) -> None:
        sources = output_of("apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)",
                            "Origin: Debian", "Identifier: Packages").splitlines()
        if not sources:
            sys.exit("dev: the Arm machine is built from the host's Debian mirrors, and apt knows "
                     "of none: use a Debian host or container, and run apt-get update")
        for name in ("lists/partial", "archives/partial", "none"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (folder / "sources.list").write_text(
            "".join(f"deb [signed-by={keyring}] {line} main\n" for line in sorted(set(sources))))
        self.archives = folder / "archives"
        settings = {
            "APT::Architecture": "arm64", "APT::Architectures": "arm64",
            "APT::Install-Recommends": "false", "APT::Sandbox::User": "root",
            "Dir::Etc::SourceList": folder / "sources.list", "Dir::State": folder,
            "Dir::Etc::SourceParts": folder / "none", "Dir::State::status": "/dev/null",
            "Dir::State::Lists": folder / "lists", "Dir::Cache": folder,
            "Dir::Cache::pkgcache": "pkgcache.bin", "Debug::NoLocking": "true"}
        self.options = [f"-o{name}={value}" for name, value in settings.items()]
        # The host's hooks would clean or refresh the host's own caches.
        (folder / "apt.conf").write_text("#clear APT::Update::Post-Invoke;\n"
                                         "#clear APT::Update::Post-Invoke-Success;\n")
        self.options += ["-c", str(folder / "apt.conf")]
        self.get("update")

    def get(self, *arguments: str) -> str:
        return output_of("apt-get", "-qq", *self.options, *arguments)

    def choose(self, entry: str) -> str:
        """The first name of "a|b" that Debian has."""
        for name in entry.split("|"):
            if "|" not in entry or re.search(
                    r"Candidate: [^(]", output_of("apt-cache", *self.options, "policy", name)):
                return name
        sys.exit(f"dev: this Debian release has no {entry} for arm64")

    def fetch(self, names: list[str]) -> list[Path]:
        """The files of these packages and of all that they depend on."""
        self.get("install", "--download-only", *names)
        plan = re.findall(r"^Inst (\S+) \((\S+) .*\[(\w+)\]\)",
                          self.get("install", "--simulate", *names), re.MULTILINE)
        return [self.archives / f"{name}_{version.replace(':', '%3a')}_{architecture}.deb"
                for name, version, architecture in plan]


def unpack(package: Path, root: Path, *selection: str) -> list[str]:
    """Returns the names in the package. /bin, /sbin and /lib go under /usr."""
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as tar:
        names = subprocess.check_output(
            ["tar", "-xv", "--no-same-owner", "--no-same-permissions", "-C", root,
             r"--transform=s,^\./\(bin\|sbin\|lib\)/,./usr/\1/,S",
             r"--transform=s,^\./\(bin\|sbin\|lib\)$,./unmerged/\1,S", *selection],
            stdin=tar.stdout, encoding="utf-8")
    if tar.returncode != 0:
        sys.exit(f"dev: {package} is damaged: delete it and try again")
    return [name[1:].rstrip("/") or "/." for name in names.splitlines()]


def install(package: Path, root: Path) -> None:
    """Unpacks the package, and enters it in dpkg's database."""
    names = unpack(package, root)
    database = root / "var/lib/dpkg"
    (database / "info").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        output_of("dpkg-deb", "--control", package, folder)
        control = Path(folder, "control").read_text().strip()
        name = package.name.partition("_")[0] + (":arm64" if "Multi-Arch: same" in control else "")
        for kind in ("shlibs", "symbols"):
            if Path(folder, kind).exists():
                shutil.copy(Path(folder, kind), database / f"info/{name}.{kind}")
    (database / f"info/{name}.list").write_text("\n".join(names) + "\n")
    (database / "info/format").write_text("1\n")
    with (database / "status").open("a") as status:
        status.write(f"{control}\nStatus: install ok installed\n\n")


def make_links_relative(root: Path) -> None:
    """An absolute link would lead the cross compiler to the host's own files."""
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            if path.is_symlink() and (target := os.readlink(path)).startswith("/"):
                path.unlink()
                path.symlink_to(os.path.relpath(f"{root}{target}", folder))


def configure(root: Path) -> None:
    """Does the part of the packages' scripts that the tests need."""
    shutil.rmtree(root / "unmerged")
    make_links_relative(root)
    for link, target in {**ALTERNATIVES, **{n: f"usr/{n}" for n in ("bin", "sbin", "lib")}}.items():
        if not os.path.lexists(root / link):
            (root / link).symlink_to(target)
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    (root / "etc/hosts").write_text("127.0.0.1 localhost arm64\n")
    output_of("qemu-aarch64", root / "sbin/ldconfig", "-r", root)
    # The host has the same Debian release, so its Python writes the same bytecode.
    subprocess.run([sys.executable, "-m", "compileall", "-qq", "-s", root, "-p", "/", "-x",
                    "/tests?/|/(scipy|sympy|matplotlib|PyQt5|pyqtgraph|OpenGL|fontTools)/",
                    *root.glob("usr/lib/python3*")], stdout=subprocess.DEVNULL, check=False)


def archive(folder: Path) -> bytes:
    """The folder's files as an initramfs."""
    names = "\n".join(str(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
    return subprocess.check_output(["cpio", "--quiet", "-o", "-Hnewc", "-R0:0"], cwd=folder,
                                   input=names.encode())


def add_kernel(package: Path, pages: str, system: Path) -> None:
    with tempfile.TemporaryDirectory(dir=system) as scratch:
        unpack(package, Path(scratch))
        shutil.copy(next(Path(scratch).glob("boot/vmlinuz-*")), system / f"kernel-{pages}")
        files = {path.name.partition(".")[0].replace("-", "_"): path
                 for path in Path(scratch).rglob("*.ko*")}
        in_order: dict[str, bytes] = {}

        def add(name: str) -> None:
            if name in in_order or name not in files:  # A module without a file is built in.
                return
            code = files[name].read_bytes()
            code = lzma.decompress(code) if files[name].suffix == ".xz" else code
            for needed in re.findall(rb"\0depends=([^\0]*)", code)[0].decode().split(","):
                add(needed.replace("-", "_"))
            in_order[name] = code

        for name in MODULES:
            add(name)
        initramfs = Path(scratch, "initramfs")
        (initramfs / "modules").mkdir(parents=True)
        for number, (name, code) in enumerate(in_order.items()):
            (initramfs / f"modules/{number:02}-{name}.ko").write_bytes(code)
        shutil.copy(system / "root/usr/bin/busybox", initramfs)
        (system / f"modules-{pages}").write_bytes(archive(initramfs))


def build(system: Path) -> None:
    say(f"building a Debian arm64 system in {system}; this takes some minutes, once")
    shutil.rmtree(system, ignore_errors=True)
    root = system / "root"
    root.mkdir(parents=True)
    apt = Apt(CACHE / "apt")
    for package in apt.fetch(["?essential", "usr-is-merged", *map(apt.choose, wanted_packages())]):
        install(package, root)
    configure(root)
    for pages, entry in KERNELS.items():
        packages = apt.fetch([apt.choose(entry)])
        images = [path for path in packages if path.name.startswith("linux-image")]
        add_kernel(max(images, key=lambda path: path.stat().st_size), pages, system)
    output_of("/sbin/mkfs.ext4", "-q", "-O", "^has_journal,^metadata_csum", "-d", root,
              system / "root.img", "16G")


def system_folder() -> Path:
    """Builds the system if need be. A caller that comes meanwhile waits for the first."""
    recipe = [REVISION, wanted_packages(), KERNELS, MODULES, ALTERNATIVES, sys.version_info[:2]]
    system = CACHE / hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    if not (system / "complete").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (system / "complete").exists():
                build(system)
                (system / "complete").touch()
    return system
