"""Sessions of the embedded engine, whose older releases have one connection and no call for binary inserts."""

import re
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import chdb

# What the engine adds to an error because the rows came from a file, and its frame around the server's own.
_FILE = re.compile(r": \(in file/uri [^)]*\)|: While executing File|: data for INSERT was parsed from file")
_FRAME = re.compile(r"Code: \d+\. DB::\w+: (Code: \d+\. DB::.*)\. \([A-Z_0-9]+\)", re.DOTALL)


def quote(text: str, mark: str = "'") -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


class Session:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def query(self, sql: str, output_format: str = "TabSeparated") -> bytes:
        return bytes(self._connection.query(sql, output_format).bytes())

    def insert(self, statement: str, data_format: str, data: bytes) -> None:
        if hasattr(self._connection, "send_insert"):
            with self._connection.send_insert(statement, data_format) as rows:
                rows.append(data)
                rows.finish()
            return
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            try:
                self.query(f"{statement} FROM INFILE {quote(file.name)} FORMAT {data_format}")
            except RuntimeError as error:
                text = _FILE.sub("", str(error))
                raise RuntimeError(framed[1] if (framed := _FRAME.fullmatch(text)) else text) from None

    def changed_settings(self) -> dict[str, str]:
        lines = self.query("SELECT name, value FROM system.settings WHERE changed").decode().splitlines()
        return dict(line.split("\t") for line in lines)

    def set(self, values: Mapping[str, str]) -> None:
        if values:
            self.query("SET " + ", ".join(f"{name} = {value}" for name, value in values.items()))


class Sessions:
    def __init__(self, path: str) -> None:
        self._path = path
        # The engine shuts down with its last connection.
        self._anchor = chdb.connect(path)
        self._turn = threading.Lock()

    @contextmanager
    def open(self, database: str | None, settings: Mapping[str, str]) -> Iterator[Session]:
        with self._connect() as session:
            if database:
                session.query(f"USE {quote(database, '`')}")
            session.set({name: quote(value) for name, value in settings.items()})
            yield session

    @contextmanager
    def _connect(self) -> Iterator[Session]:
        if hasattr(self._anchor, "send_insert"):
            with chdb.connect(self._path) as connection:
                yield Session(connection)
            return
        with self._turn:
            session = Session(self._anchor)
            before = session.changed_settings()
            try:
                yield session
            finally:
                undone = (name for name, value in session.changed_settings().items() if before.get(name) != value)
                session.set({name: quote(before[name]) if name in before else "DEFAULT" for name in undone})
                # A user with few grants may not go back, and has no use for it.
                with suppress(RuntimeError):
                    session.query("USE default")
