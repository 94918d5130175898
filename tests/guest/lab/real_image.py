"""Builds the guest of tests/real: an amd64 Debian whose packages have run their own scripts."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from image import HERE, apt_sources, cached, install_lab_service, pack_initramfs, run

PACKAGES = """apparmor busybox-static cloud-init cron curl dbus docker.io iproute2 jq kmod
    linux-image-6.12-amd64 munge numactl openmpi-bin openssh-server pciutils procps
    prometheus-node-exporter slurm-client slurmctld slurmd strace sudo systemd systemd-sysv
    udev""".split()
CONFIGURE = HERE / "guest/configure-real"


def install_packages(archive: Path) -> None:
    """mmdebstrap lets no script start a service, and shows them /proc and /sys read-only."""
    mode = "root" if os.geteuid() == 0 else "unshare"
    # The guest boots with the lab's own initramfs, so the kernel's package need not make one.
    run("env", "INITRD=No", "mmdebstrap", f"--mode={mode}", "--variant=minbase",
        "--architectures=amd64", f"--include={','.join(PACKAGES)}", "--dpkgopt=force-unsafe-io",
        f"--customize-hook=upload '{CONFIGURE}' /tmp/configure",
        '--customize-hook=chroot "$1" bash /tmp/configure', "bookworm", archive, *apt_sources())


def fill_image(image: Path) -> None:
    root = image / "root"
    archive = image / "root.tar"
    # fakeroot keeps each file's owner here, since an ordinary user cannot give files away.
    owners = image / "owners"
    install_packages(archive)
    root.mkdir()
    run("fakeroot", "-s", owners, "tar", "-xf", archive, "-C", root, "--numeric-owner",
        "--exclude=./dev/*")
    archive.unlink()
    install_lab_service(root)
    release = next((root / "lib/modules").iterdir()).name
    shutil.copy(root / f"boot/vmlinuz-{release}", image / "kernel")
    pack_initramfs(root, release, image)
    run("fakeroot", "-i", owners, "mke2fs", "-q", "-t", "ext4", "-d", root, image / "root.tmp",
        "4G")
    owners.unlink()
    shutil.rmtree(root)


def build_real_image() -> Path:
    return cached("real", [Path(__file__), CONFIGURE], fill_image)
