"""A single Kafka broker."""

from collections.abc import Iterable
from pathlib import Path

from rig import jars
from rig.ports import LOOPBACK, free_port, is_listening
from rig.process import Service
from rig.tools import run
from rig.zookeeper import ZooKeeper


class Kafka(Service):
    def __init__(self, folder: Path, zookeeper: ZooKeeper) -> None:
        super().__init__(folder)
        self._zookeeper = zookeeper
        self.port = free_port()
        self.host = f"{LOOPBACK}:{self.port}"
        self._java = ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", f"{jars.fetch('kafka')}/*"]

    def start(self) -> None:
        (self.folder / "server.properties").write_text(
            f"listeners=PLAINTEXT://{self.host}\nlog.dirs={self.folder}/data\n"
            f"zookeeper.connect={LOOPBACK}:{self._zookeeper.port}\nlog.cleaner.enable=false\n"
            "offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\n"
            "group.initial.rebalance.delay.ms=0\n"
        )
        self._spawn([*self._java, "kafka.Kafka", "server.properties"])
        self.wait_until(lambda: is_listening(self.port), "Kafka to start")

    def create_topic(self, topic: str, partitions: int) -> None:
        command = ["kafka.admin.TopicCommand", "--bootstrap-server", self.host, "--create", "--topic", topic]
        run(*self._java, *command, "--partitions", str(partitions), "--replication-factor", "1")

    def produce(self, topic: str, lines: Iterable[str]) -> None:
        """Writes a record for each line, and creates the topic if need be."""
        producer = ["kafka.tools.ConsoleProducer", "--bootstrap-server", self.host, "--topic", topic]
        run(*self._java, *producer, stdin="".join(f"{line}\n" for line in lines).encode())
