"""A real cluster of 18.16 servers: a shard of weight 1 with two replicas, and one of weight 2 with one."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from rig.client import Client
from rig.legacy import LegacyServer
from rig.ports import LOOPBACK
from rig.zookeeper import ZooKeeper

FLAT = "flat"
"""A second cluster of the same servers, in which each is a shard."""


@dataclass(frozen=True)
class Cluster:
    zookeeper: ZooKeeper
    shards: list[list[LegacyServer]]
    """`shards[shard][replica]`, counted from 0. Each has the macros `{shard}` and `{replica}`."""
    database: str = "default"
    name: str = "logs"
    weights: tuple[int, ...] = (1, 2)

    @property
    def servers(self) -> list[LegacyServer]:
        return [server for shard in self.shards for server in shard]

    def client(self, shard: int = 0, replica: int = 0) -> Client:
        return replace(self.shards[shard][replica].client, database=self.database)

    def direct_keys(self, table: str = "t") -> dict[str, object]:
        """The keys that have a sink write straight to the shards of a Distributed table."""
        hosts = {
            f"shardHosts.{number}": ",".join(server.client.host for server in shard)
            for number, shard in enumerate(self.shards, 1)
        }
        return self.client().sink_keys(table) | {"writeLocalTable": True} | hosts

    def rows_by_shard(self, query: str, table: str = "t_local") -> list[list[tuple[Any, ...]]]:
        """The result on the first replica of each shard, once that has fetched what the others have of the table."""
        for number, shard in enumerate(self.shards):
            if len(shard) > 1:
                self.client(number).sql(f"SYSTEM SYNC REPLICA {self.database}.{table}")
        return [self.client(number).rows(query) for number in range(len(self.shards))]

    def sql_everywhere(self, query: str) -> list[str]:
        return [replace(server.client, database=self.database).sql(query) for server in self.servers]

    def create_tables(self, columns: str, sharding_key: str, table: str = "t", order: str = "tuple()") -> None:
        """Creates the Replicated table `TABLE_local` and the Distributed table `TABLE` on every server."""
        replicated = f"ReplicatedMergeTree('/{self.database}/{table}/{{shard}}', '{{replica}}')"
        distributed = self.distributed(sharding_key, f"{table}_local")
        self.sql_everywhere(f"CREATE TABLE {table}_local ({columns}) ENGINE = {replicated} ORDER BY {order}")
        self.sql_everywhere(f"CREATE TABLE {table} AS {table}_local ENGINE = {distributed}")

    def distributed(self, sharding_key: str, local: str = "t_local") -> str:
        """The engine of a Distributed table. The key may be empty."""
        return f"Distributed({self.name}, {self.database}, {local}{sharding_key and ', '}{sharding_key})"

    def revive(self) -> None:
        """Starts whatever was killed."""
        for service in (self.zookeeper, *self.servers):
            if not service.running:
                service.start()

    def with_new_database(self) -> Self:
        database = f"test_{uuid.uuid4().hex[:12]}"
        self.sql_everywhere(f"CREATE DATABASE {database}")
        return replace(self, database=database)


@contextmanager
def running_cluster(folder: Path) -> Iterator[Cluster]:
    shards = [[LegacyServer(folder / name) for name in names] for names in (["s1r1", "s1r2"], ["s2r1"])]
    with ExitStack() as stack:
        cluster = Cluster(stack.enter_context(ZooKeeper(folder / "zookeeper")), shards)
        for number, shard in enumerate(shards, 1):
            for server in shard:
                macros = f"<macros><shard>{number}</shard><replica>{server.folder.name}</replica></macros>"
                server.extra_config = _topology(cluster) + macros
                stack.enter_context(server)
        yield cluster


def _topology(cluster: Cluster) -> str:
    def address(tag: str, port: int) -> str:
        return f"<{tag}><host>{LOOPBACK}</host><port>{port}</port></{tag}>"

    shards = "".join(
        f"""<shard>
            <weight>{weight}</weight>
            <internal_replication>true</internal_replication>
            {"".join(address("replica", server.native_port) for server in shard)}
        </shard>"""
        for weight, shard in zip(cluster.weights, cluster.shards, strict=True)
    )
    flat = "".join(f"<shard>{address('replica', server.native_port)}</shard>" for server in cluster.servers)
    return f"""<remote_servers><{cluster.name}>{shards}</{cluster.name}><{FLAT}>{flat}</{FLAT}></remote_servers>
        <zookeeper>{address("node", cluster.zookeeper.port)}</zookeeper>
        <distributed_ddl><path>/ddl</path></distributed_ddl>"""
