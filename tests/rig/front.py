"""The program that puts ClickHouse's HTTP interface on its embedded engine, which has no listener.

It decodes a request and hands it over, and never looks at rows. `rig.engine` starts it with one JSON argument.
"""

import base64
import json
import re
import ssl
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rig.client import USERS
from rig.compression import decode_body
from rig.errors import Refusal, http_status, without_stack_trace
from rig.http_handler import CutShort, HttpHandler, HttpServer
from rig.ports import LOOPBACK
from rig.sessions import Session, Sessions, quote

# The parameters of the HTTP interface itself. All others are settings.
_INTERFACE = {"database", "decompress", "default_format", "query", "query_id", "wait_end_of_query"}
_INTERFACE |= {"user", "password"}

_QUOTED = rb"""`(?:\\.|[^`\\])*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_INSERT = re.compile(
    rb"\s*(?P<statement>INSERT\s(?:%s|(?!\bSELECT\b)[^`\"'])*?)\s+FORMAT\s+(?P<format>\w+)[ \t]*\n?" % _QUOTED,
    re.IGNORECASE | re.DOTALL,
)
_OUTPUT_FORMAT = re.compile(r"\sFORMAT\s+(\w+)[\s;]*$", re.IGNORECASE)


class Front(HttpServer):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__((LOOPBACK, options["port"]), Handler)
        self.sessions = Sessions(options["database_path"])
        self.hidden: dict[str, list[str]] = options["hidden"]
        self.discard: bool = options["discard"]
        self._running_ids: set[str] = set()
        self._lock = threading.Lock()
        if tls := options["tls"]:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tls["ca"])
            context.load_cert_chain(tls["certificate"], tls["key"])
            context.verify_mode = ssl.CERT_REQUIRED if tls["verify_client"] else ssl.CERT_NONE
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    @contextmanager
    def running(self, query_id: str) -> Iterator[None]:
        with self._lock:
            if query_id and query_id in self._running_ids:
                message = f"Query with id = {query_id} is already running."
                raise Refusal(216, f"{message} (QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING)")
            self._running_ids.add(query_id)
        try:
            yield
        finally:
            self._running_ids.discard(query_id)

    def without_hidden(self, query: str) -> str:
        """Makes a query of system.formats or system.settings miss the hidden names."""
        for table, names in self.hidden.items():
            if names:
                visible = f"SELECT * FROM system.{table} WHERE name NOT IN ({', '.join(map(quote, names))})"
                query = re.sub(rf"`?\bsystem`?\.`?{table}\b`?", f"({visible})", query)
        return query


class Handler(HttpHandler):
    server: Front

    def do_GET(self) -> None:
        self.do_POST()

    def do_POST(self) -> None:
        try:
            result = self._answer()
        except RuntimeError as error:
            found = re.search(r"Code: (\d+).*", str(error), re.DOTALL)
            code, text = (int(found[1]), found[0]) if found else (1002, f"Code: 1002. {error}")
            body = f"{without_stack_trace(text)}\n".encode(errors="replace")
            self.reply(http_status(code), body, [("X-ClickHouse-Exception-Code", str(code))])
        else:
            self.reply(200, result)

    def _answer(self) -> bytes:
        params = self.url_params()
        try:
            body = self.read_body()
        except CutShort:
            self.close_connection = True
            raise Refusal(33, "Cannot read all data. (CANNOT_READ_ALL_DATA)") from None
        if not body and "query" not in params:
            return b"Ok.\n"
        user = self._authenticate(params)
        if self.server.discard and _is_insert(params):
            return b""
        body = decode_body(body, params, self.headers["Content-Encoding"])
        database = params.get("database") or self.headers["X-ClickHouse-Database"]
        with (
            self.server.running(params.get("query_id", "")),
            self.server.sessions.open(database, self._settings(params, user)) as session,
        ):
            return self._execute(session, params, body)

    def _authenticate(self, params: dict[str, str]) -> str:
        user = self.headers["X-ClickHouse-User"] or params.get("user")
        password = self.headers["X-ClickHouse-Key"] or params.get("password", "")
        if authorization := self.headers["Authorization"]:
            if user or password:
                raise Refusal(516, "Two ways of authentication were used at once. (AUTHENTICATION_FAILED)")
            user, _, password = base64.b64decode(authorization.removeprefix("Basic ")).decode().partition(":")
        user = user or "default"
        if USERS.get(user) != password:
            raise Refusal(516, f"{user}: Authentication failed. (AUTHENTICATION_FAILED)")
        return user

    def _settings(self, params: dict[str, str], user: str) -> dict[str, str]:
        settings = {name: value for name, value in params.items() if name not in _INTERFACE}
        for name in settings.keys() & self.server.hidden["settings"]:
            raise Refusal(115, f"Unknown setting {name}. (UNKNOWN_SETTING)")
        if user == "reader":
            settings["readonly"] = "2"
        return settings

    def _execute(self, session: Session, params: dict[str, str], body: bytes) -> bytes:
        text = params.get("query", "").encode(errors="surrogateescape")
        if not _INSERT.fullmatch(text):
            text, body = text + b"\n" + body, b""
        if insert := _INSERT.match(text):
            session.insert(
                insert["statement"].decode(), self._known(insert["format"].decode()), text[insert.end() :] + body
            )
            return b""
        query = self.server.without_hidden(text.decode())
        named = _OUTPUT_FORMAT.search(query)
        asked = self.headers["X-ClickHouse-Format"] or params.get("default_format", "TabSeparated")
        output = named[1] if named else asked
        return session.query(query, self._known(output))

    def _known(self, data_format: str) -> str:
        if data_format in self.server.hidden["formats"]:
            raise Refusal(73, f"Unknown format {data_format}. (UNKNOWN_FORMAT)")
        return data_format


def _is_insert(params: dict[str, str]) -> bool:
    """Tells without decoding the body, which would cost the time that discarding is meant to save."""
    return params.get("query_id", "").startswith("flume-") or params.get("query", "").startswith("INSERT")


if __name__ == "__main__":
    Front(json.loads(sys.argv[1])).serve_forever()
