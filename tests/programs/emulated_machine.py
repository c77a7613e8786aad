"""Boots simprof in QEMU, with no network, on the kernel that $SIMPROF_KERNEL names."""
import glob
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, SIMPROF, need, run

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc none /proc; mount -t devtmpfs none /dev; cd /tmp
export PATH=/bin:/simprof/bin
echo; echo "kernel: $(uname -r)"
{{
{script}
}} 2>&1 | cat
poweroff -f
"""


def build_root(programs, script):
    for part in ["bin", "libexec", "share"]:
        shutil.copytree(BUILD / part, f"root/simprof/{part}")
    for folder in ["bin", "dev", "guests", "proc", "tmp"]:
        Path("root", folder).mkdir()
    shutil.copy(need("busybox"), "root/bin")
    for program in programs:
        shutil.copy(program, "root/guests")
    linked = run("ldd", SIMPROF, need("busybox"), *programs, check=False).stdout
    for library in set(re.findall(r"(/\S+) \(0x", linked)):
        Path(f"root{library}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, f"root{library}")
    Path("root/init").write_text(INIT.format(script=script))
    Path("root/init").chmod(0o755)
    run("sh", "-c", f"find . | {need('cpio')} -o -H newc >../root.cpio", cwd="root")


def boot(script, programs, processor="max"):
    """Runs the script with the programs in /guests. Returns what it printed, which also grows in
    the file console as it goes. There is no /dev/fd, as in many a chroot."""
    kernel = os.environ.get("SIMPROF_KERNEL") or max(glob.glob("/boot/vmlinuz-*"), default="")
    if not os.access(kernel, os.R_OK):
        pytest.skip("there is no readable kernel in /boot or $SIMPROF_KERNEL")
    qemu = need("qemu-system-x86_64")
    build_root(programs, script)
    run(qemu, "-cpu", processor, "-m", "2G", "-nic", "none", "-display", "none", "-no-reboot",
        "-serial", "file:console", "-kernel", kernel, "-initrd", "root.cpio",
        "-append", "console=ttyS0 quiet panic=-1", timeout=3000)
    return Path("console").read_text(errors="replace")
