"""Runs the sink outside an agent: in a Java application, and in a C program."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from rig import jars
from rig.conf import Keys
from rig.events import Body, to_lines
from rig.tools import ROOT
from rig.waiting import PATIENCE

Finished = subprocess.CompletedProcess[str]


def java_host(jar: Path, folder: Path, java: str | Path = "java") -> list[str | Path]:
    """The command for tests/hosts/EmbeddedHost.java, with `folder` as its home and for temporary files."""
    classes = jars.compiled("embedded-host", ROOT / "tests/hosts")
    options = [f"-Duser.home={folder}", f"-Djava.io.tmpdir={folder}", "-Djava.library.path=", "-XX:TieredStopAtLevel=1"]
    return [java, *options, "-cp", f"{classes}:{jar}:{jars.flume()}/*", "EmbeddedHost"]


def run_host(command: Sequence[str | Path], keys: Keys, lines: Iterable[Body], home: Path) -> Finished:
    """Runs a host that takes its keys as arguments and its events on standard input."""
    return subprocess.run(
        [*command, *(f"{key}={value}" for key, value in keys.items())],
        input=to_lines(lines).decode(),
        env={**os.environ, "HOME": str(home)},
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
        check=False,
    )
