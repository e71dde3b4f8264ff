"""A single ZooKeeper, for replicated tables and for Kafka."""

import socket
from contextlib import suppress
from pathlib import Path

from rig import jars
from rig.ports import LOOPBACK, free_port
from rig.process import Service


class ZooKeeper(Service):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.port = free_port()

    def start(self) -> None:
        # Short ticks cap a session at 10 s, after which a killed replica may come back.
        (self.folder / "zoo.cfg").write_text(
            f"clientPortAddress={LOOPBACK}\nclientPort={self.port}\ndataDir={self.folder}/data\n"
            "tickTime=500\nforceSync=no\npreAllocSize=1024\nadmin.enableServer=false\n"
        )
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        options = ["-Xmx128m", "-XX:TieredStopAtLevel=1", "-cp", f"{jars.fetch('zookeeper')}/*"]
        self._spawn(["java", *options, main, "zoo.cfg"])
        self.wait_until(self._is_serving, "ZooKeeper to start")

    def _is_serving(self) -> bool:
        """It listens before it serves, and 18.16 crashes on a first ON CLUSTER if it came too early."""
        with suppress(OSError), socket.create_connection((LOOPBACK, self.port), timeout=5) as connection:
            connection.sendall(b"srvr")
            return b"Mode:" in connection.makefile("rb").read()
        return False
