"""Events with exact bytes and headers, framed for java/rig/ExactHandler.java."""

import json
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

Body = bytes | str | Mapping[str, object]
"""Text is sent as UTF-8, and a mapping as a JSON object."""


@dataclass(frozen=True)
class Event:
    body: Body
    headers: Mapping[str, str] = field(default_factory=dict)


def to_bytes(body: Body) -> bytes:
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)).encode()


def to_lines(bodies: Iterable[Body]) -> bytes:
    return b"".join(to_bytes(body) + b"\n" for body in bodies)


def frame(events: Iterable[Event | Body]) -> bytes:
    frames = [_frame(event if isinstance(event, Event) else Event(event)) for event in events]
    return _number(len(frames)) + b"".join(frames)


def _frame(event: Event) -> bytes:
    fields = [*(text.encode() for header in event.headers.items() for text in header), to_bytes(event.body)]
    return _number(len(event.headers)) + b"".join(_number(len(data)) + data for data in fields)


def _number(value: int) -> bytes:
    return struct.pack(">i", value)
