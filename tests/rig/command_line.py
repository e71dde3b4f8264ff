"""Runs `flume-clickhouse` in a folder of its own, with a flume.conf."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig import conf
from rig.dead_letters import DeadLetter, read_dead_letters
from rig.tools import DIST

BINARY = DIST / "flume-clickhouse"


@dataclass(frozen=True)
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)


class CommandLine:
    def __init__(self, folder: Path, sink: conf.Keys | None = None) -> None:
        self.folder = folder
        if sink is not None:
            self.configure(conf.pipeline(sink))

    def configure(self, keys: conf.Keys) -> None:
        self.write("flume.conf", conf.render(keys))

    def write(self, name: str, content: str | bytes) -> str:
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def start(self, *args: object, env: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
        own_conf = ["--conf", "flume.conf"] if (self.folder / "flume.conf").exists() else []
        return subprocess.Popen(
            [BINARY, *own_conf, *map(str, args)],
            cwd=self.folder,
            env={"PATH": os.environ["PATH"], "HOME": str(self.folder), **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def __call__(
        self, *args: object, stdin: str | bytes = b"", status: int | None = 0, env: Mapping[str, str] | None = None
    ) -> Done:
        """Runs it to its end, which must have that exit status unless it is None."""
        with self.start(*args, env=env) as process:
            out, err = process.communicate(stdin.encode() if isinstance(stdin, str) else stdin)
        done = Done(process.returncode, out.decode(), err.decode())
        assert status in (None, done.status), f"exit status {done.status}, not {status}:\n{done.err}{done.out}"
        return done

    def dead_letters(self) -> list[DeadLetter]:
        return read_dead_letters(self.folder)
