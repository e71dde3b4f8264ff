"""Refuses a binary that would not load on CentOS 7."""

import re
from pathlib import Path

from release.cross import GLIBC
from rig.tools import run

_PARTS_OF_GLIBC = re.compile(r"lib(c|m|dl|rt|util|pthread)\.so\.\d|ld-linux-[\w-]+\.so\.\d")


def problems(binary: Path) -> list[str]:
    text = run("readelf", "--wide", "--dynamic", "--version-info", binary)
    libraries = re.findall(r"\(NEEDED\).*\[(.+)]", text)
    versions = set(re.findall(r"Name: GLIBC_(\S+)", text))
    if not versions:
        return [f"{binary.name} names no version of glibc"]
    return [
        *(f"{binary.name} needs {name}" for name in libraries if not _PARTS_OF_GLIBC.fullmatch(name)),
        *(f"{binary.name} needs GLIBC_{version}" for version in sorted(versions) if _is_newer(version)),
    ]


def _is_newer(version: str) -> bool:
    # Versions with names, such as ABI_DT_RELR, are all recent.
    return not version[0].isdigit() or [*map(int, version.split("."))] > [*map(int, GLIBC.split("."))]
