"""Debian's ClickHouse 18.16: old, but a real server with ClickHouse's own HTTP code."""

from pathlib import Path
from xml.sax.saxutils import escape

from rig import debian
from rig.client import USERS, Client
from rig.ports import LOOPBACK, free_port
from rig.process import Service


class LegacyServer(Service):
    def __init__(self, folder: Path, timezone: str = "UTC") -> None:
        super().__init__(folder)
        self.timezone = timezone
        self.port, self.native_port, self._replication_port = free_port(), free_port(), free_port()
        self.client = Client(f"{LOOPBACK}:{self.port}")
        self.extra_config = ""
        """XML to add to config.xml at the next start."""

    def start(self) -> None:
        program = debian.clickhouse_server()
        (self.folder / "config.xml").write_text(self._config())
        (self.folder / "users.xml").write_text(_users())
        self._spawn([program.path, f"--config-file={self.folder}/config.xml"], program.env)
        self.wait_until(self.client.is_up, "ClickHouse 18.16 to start")

    def _config(self) -> str:
        return f"""<yandex>
            <logger><level>warning</level><console>1</console></logger>
            <listen_host>{LOOPBACK}</listen_host>
            <http_port>{self.port}</http_port>
            <tcp_port>{self.native_port}</tcp_port>
            <interserver_http_host>{LOOPBACK}</interserver_http_host>
            <interserver_http_port>{self._replication_port}</interserver_http_port>
            <keep_alive_timeout>3</keep_alive_timeout>
            <path>{self.folder}/data/</path>
            <tmp_path>{self.folder}/data/tmp/</tmp_path>
            <users_config>users.xml</users_config>
            <default_profile>default</default_profile>
            <mark_cache_size>{64 << 20}</mark_cache_size>
            <timezone>{self.timezone}</timezone>
            {self.extra_config}
        </yandex>"""


def _users() -> str:
    users = "".join(
        f"""<{name}>
            <password>{escape(password)}</password>
            <profile>{"readonly" if name == "reader" else "default"}</profile>
            <quota>default</quota>
            <networks><ip>{LOOPBACK}</ip></networks>
        </{name}>"""
        for name, password in USERS.items()
    )
    return f"""<yandex>
        <profiles><default/><readonly><readonly>2</readonly></readonly></profiles>
        <quotas><default/></quotas>
        <users>{users}</users>
    </yandex>"""
