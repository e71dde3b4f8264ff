"""Reads the events that the sink has set aside."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DeadLetter:
    version: int
    time: str
    table: str
    column: str | None
    reason: str
    headers: dict[str, str]
    body: bytes


def read_dead_letters(folder: Path) -> list[DeadLetter]:
    """Reads every `rejected/*.jsonl` at any depth under the folder."""
    files = sorted(folder.rglob("rejected/*.jsonl"))
    # What follows the last newline is still being written.
    return [_parse(line) for file in files for line in file.read_bytes().split(b"\n")[:-1]]


def _parse(line: bytes) -> DeadLetter:
    record = json.loads(line)
    body = record["body"].encode() if "body" in record else base64.b64decode(record["body_base64"])
    names = ("version", "time", "table", "column", "reason", "headers")
    return DeadLetter(**{name: record[name] for name in names}, body=body)
