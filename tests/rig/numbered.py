"""Numbered events and a table for them, so that a lost or doubled row shows."""

import json

from rig.client import Client
from rig.library import LibrarySink

WINDOW = "SETTINGS non_replicated_deduplication_window = 1000"


def numbered(stop: int, start: int = 0) -> list[dict[str, object]]:
    return [{"n": n, "s": f"event {n}"} for n in range(start, stop)]


def create_table(server: Client, extra: str = "", *, name: str = "t", clauses: str = "") -> None:
    """The table deduplicates if the server can. `extra` follows its columns, and `clauses` its engine."""
    columns = ", ".join(filter(None, ["n UInt32, s String", extra]))
    window = WINDOW if has_tokens(server) else ""
    server.sql(f"CREATE TABLE {name} ({columns}) ENGINE = MergeTree {clauses} ORDER BY tuple() {window}")


def has_tokens(server: Client) -> bool:
    return bool(server.sql("SELECT name FROM system.settings WHERE name = 'insert_deduplication_token'"))


def stored(server: Client, table: str = "t") -> list[int]:
    return [int(n) for n in server.sql(f"SELECT n FROM {table} ORDER BY n").split()]


def set_aside(sink: LibrarySink) -> list[int]:
    return [json.loads(letter.body)["n"] for letter in sink.dead_letters()]
