"""Current ClickHouse: the embedded engine behind `rig.front`, as a process that can be killed."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

from rig.client import Client
from rig.ports import LOOPBACK, free_port
from rig.process import Service
from rig.tls import Certificates
from rig.tools import RIG, cached, run

_ENV = {
    "TZ": "UTC",
    # Keeps glibc from mapping fresh pages for each request's body, a cost that a real server does not have.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


OLDER_RELEASES = {"24.8": "chdb==3.0.1", "25.5": "chdb==3.6.0", "25.8": "chdb==4.0.2", "26.3": "chdb-core==26.3.0"}
"""The release of the embedded engine that holds each older ClickHouse."""


def _python_path(version: str | None) -> str:
    if not version:
        return str(RIG.parent)
    package = OLDER_RELEASES[version]
    install = (sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:", package, "--target")
    return f"{cached(f'engine-{version}', lambda folder: run(*install, folder), package)}{os.pathsep}{RIG.parent}"


@dataclass(eq=False)
class Engine(Service):
    """Options take effect at the next start, so a test can create a table, set `grants` and restart."""

    folder: Path
    version: str | None = os.environ.get("CLICKHOUSE_VERSION")
    """One of `OLDER_RELEASES`, or else the current one."""
    hide_formats: Sequence[str] = ()
    """Left out of system.formats and refused, as on an older server."""
    hide_settings: Sequence[str] = ()
    """Left out of system.settings and refused in a URL, as on an older server."""
    grants: Sequence[str] = ()
    """If given, all that any user may do, such as `GRANT INSERT ON default.t`."""
    profile: str = ""
    """XML for every user's profile: settings and constraints."""
    config: str = ""
    """XML to add to the server's configuration."""
    timezone: str = "UTC"
    tls: Certificates | None = None
    verify_client: bool = False
    discard: bool = False
    """Acknowledge inserts without storing them, to time a sender alone."""

    def __post_init__(self) -> None:
        super().__init__(self.folder)
        self.port = free_port()

    @property
    def client(self) -> Client:
        return Client(f"{LOOPBACK}:{self.port}", tls=self.tls.client_context() if self.tls else None)

    def start(self) -> None:
        options = {
            "port": self.port,
            "database_path": f"{self.folder / 'data'}{self._access_options()}",
            "hidden": {"formats": list(self.hide_formats), "settings": list(self.hide_settings)},
            "discard": self.discard,
            "tls": self._tls_options(),
        }
        env = _ENV | {"PYTHONPATH": _python_path(self.version), "TZ": self.timezone}
        self._spawn([sys.executable, "-m", "rig.front", json.dumps(options)], env)
        self.wait_until(self.client.is_up, "the engine to start")

    def _tls_options(self) -> dict[str, object] | None:
        if not self.tls:
            return None
        files = {"ca": self.tls.ca, "certificate": self.tls.server, "key": self.tls.server_key}
        return {name: str(path) for name, path in files.items()} | {"verify_client": self.verify_client}

    def _access_options(self) -> str:
        if not self.grants and not self.profile and not self.config:
            return ""
        grants = "".join(f"<query>{escape(grant)}</query>" for grant in self.grants)
        # Not the usual names, which the engine would go on reading unasked.
        users, config = self.folder / "rig-users.xml", self.folder / "rig-config.xml"
        users.write_text(f"""<clickhouse>
            <profiles><default>{self.profile}</default></profiles>
            <users><default>
                <password/><profile>default</profile>{grants and f"<grants>{grants}</grants>"}
            </default></users>
        </clickhouse>""")
        config.write_text(f"<clickhouse><users_config>{users}</users_config>{self.config}</clickhouse>")
        return f"?config-file={config}"
