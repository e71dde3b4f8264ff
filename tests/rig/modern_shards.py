"""Two embedded engines as the shards of one cluster. Only a sink that writes straight to them can fill both."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from rig.client import Client
from rig.engine import Engine
from rig.ports import LOOPBACK, free_port

WEIGHTS = (3, 4)


@dataclass(frozen=True)
class ModernShards:
    clients: list[Client]

    def sql_everywhere(self, query: str) -> list[str]:
        return [client.sql(query) for client in self.clients]

    def distributed(self, sharding_key: str) -> str:
        """The engine of a Distributed table over `t_local`."""
        return f"Distributed(logs, {self.clients[0].database}, t_local, {sharding_key})"

    def direct_keys(self, table: str = "t") -> dict[str, object]:
        hosts = {f"shardHosts.{number}": client.host for number, client in enumerate(self.clients, 1)}
        return self.clients[0].sink_keys(table) | {"writeLocalTable": True} | hosts

    def with_new_database(self) -> Self:
        database = f"test_{uuid.uuid4().hex[:12]}"
        self.sql_everywhere(f"CREATE DATABASE {database}")
        return replace(self, clients=[replace(client, database=database) for client in self.clients])


@contextmanager
def running_modern_shards(folder: Path) -> Iterator[ModernShards]:
    # An embedded engine has no native port, so nothing listens at these.
    replicas = [f"<replica><host>{LOOPBACK}</host><port>{free_port()}</port></replica>" for _ in WEIGHTS]
    shards = [f"<shard><weight>{weight}</weight>{each}</shard>" for weight, each in zip(WEIGHTS, replicas, strict=True)]
    config = f"<remote_servers><logs>{''.join(shards)}</logs></remote_servers>"
    with Engine(folder / "s1", config=config) as first, Engine(folder / "s2", config=config) as second:
        yield ModernShards([first.client, second.client])
