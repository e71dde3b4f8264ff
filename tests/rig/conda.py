"""Fetches other JDKs, old C libraries and Rust's other targets from conda-forge."""

import shutil
from pathlib import Path

from rig.tools import Unavailable, cached, run


def install(name: str, *packages: str, dependencies: bool = False) -> Path:
    """Returns `.tools/NAME` holding those packages."""

    def fill(folder: Path) -> None:
        if not shutil.which("micromamba"):
            raise Unavailable(f"install micromamba, which fetches {', '.join(packages)}")
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        options += [] if dependencies else ["--no-deps"]
        run("micromamba", "create", *options, "--prefix", folder / "env", *packages)

    return cached(name, fill, " ".join(packages)) / "env"


def java(version: int) -> Path:
    return install(f"java-{version}", f"openjdk={version}", dependencies=True) / "bin/java"


def old_sysroot(architecture: str) -> Path:
    """The C library of CentOS 7, glibc 2.17."""
    package = {"x86_64": "sysroot_linux-64", "aarch64": "sysroot_linux-aarch64"}[architecture]
    return install(f"sysroot-{architecture}", f"{package}=2.17") / f"{architecture}-conda-linux-gnu/sysroot"
