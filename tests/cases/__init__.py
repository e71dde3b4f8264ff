"""Runs many small cases through one real agent, and reads their rows and dead letters back.

The cases in values.jsonl and in the tests are model-written.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rig import Agent, Client, DeadLetter, Event, conf
from rig.events import Body

WIRE_FORMATS = ("RowBinary", "Native")

Row = Mapping[str, str | None]
"""`toString` of columns, or of expressions with brackets. `None` is NULL."""


@dataclass(frozen=True)
class Rejected:
    reason: str = ""
    """A part of the dead letter's reason."""
    column: str | None = None


@dataclass(frozen=True)
class Case:
    columns: str
    body: Body
    expected: Row | list[Row] | Rejected
    keys: conf.Keys = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)


def create_table(server: Client, name: str, columns: str) -> None:
    """The column `source` tells the rows of several senders apart."""
    wanted = ["allow_suspicious_low_cardinality_types", "allow_suspicious_variant_types"]
    wanted += ["allow_experimental_low_cardinality_type", "allow_experimental_nullable_tuple_type"]
    settings = dict.fromkeys(
        wanted if "LowCardinality" in columns or "Variant" in columns or "(Tuple" in columns else (), 1
    )
    if settings:
        known = server.sql(f"SELECT name FROM system.settings WHERE name IN {tuple(settings)}").split()
        settings = dict.fromkeys(known, 1)
    server.sql(f"CREATE TABLE {name} ({columns}, source UInt32) ENGINE = Memory", None, **settings)


def deliver(
    server: Client, start_agent: Callable[..., Agent], parcels: Iterable[tuple[conf.Keys, str, int, Event]]
) -> Agent:
    """Sends each event to its table, with its `source`, through a sink that has its keys. Waits for the end."""
    routes: dict[tuple[tuple[str, object], ...], list[Event]] = defaultdict(list)
    for keys, table, source, event in parcels:
        headers = {**event.headers, "table": table, "source": str(source)}
        routes[tuple(keys.items())].append(Event(event.body, headers))
    names = [f"n{number}" for number in range(len(routes))]
    selector = {"selector.type": "multiplexing", "selector.header": "sink", "channels": " ".join(names)}
    agent_conf: conf.Conf = {"a1.sources": "r1", "a1.channels": " ".join(names), "a1.sinks": " ".join(names)}
    agent_conf |= conf.prefixed("a1.sources.r1", conf.http_source(**selector))
    shared = server.sink_keys("%{table}") | {"column.source.header": "source", "flushInterval": 200}
    for name, (own, events) in zip(names, routes.items(), strict=True):
        room = len(events) + 100
        agent_conf[f"a1.sources.r1.selector.mapping.{name}"] = name
        agent_conf |= conf.prefixed(f"a1.channels.{name}", conf.memory_channel(capacity=room, transactionCapacity=room))
        agent_conf |= conf.prefixed(
            f"a1.sinks.{name}", {"type": conf.SINK_TYPE, "channel": name, **shared, **dict(own)}
        )
    agent = start_agent(agent_conf, heap="400m")
    for name, events in zip(names, routes.values(), strict=True):
        agent.send((Event(event.body, {**event.headers, "sink": name}) for event in events), len(events))
    for name, events in zip(names, routes.values(), strict=True):
        agent.wait_for_metric("EventTakeSuccessCount", len(events), f"CHANNEL.{name}")
    return agent


def check(
    cases: Sequence[Case], server: Client, start_agent: Callable[..., Agent], wire_formats: Sequence[str] = WIRE_FORMATS
) -> Agent:
    """Fails with a line for each case that does not hold."""
    tables = {columns: f"t{number}" for number, columns in enumerate(dict.fromkeys(case.columns for case in cases))}
    for columns, table in tables.items():
        create_table(server, table, columns)
    runs = list(itertools.product(cases, wire_formats))
    parcels = (
        ({**case.keys, "wireFormat": wire}, tables[case.columns], number, Event(case.body, case.headers))
        for number, (case, wire) in enumerate(runs)
    )
    agent = deliver(server, start_agent, parcels)

    letters: dict[int, list[DeadLetter]] = defaultdict(list)
    for letter in agent.dead_letters():
        letters[int(letter.headers["source"])].append(letter)
    rows: dict[int, list[Row]] = defaultdict(list)
    for columns, table in tables.items():
        names = {name for case in cases if case.columns == columns for row in _rows(case) for name in row}
        for source, row in _read(server, table, sorted(names)):
            rows[source].append(row)
    failures = [
        f"{wire} {dict(case.keys)} ({case.columns}) {case.body!r:.300}\n    expected {case.expected!r:.300}\n"
        f"    stored {rows[number]!r:.300}, set aside {[(each.column, each.reason) for each in letters[number]]}"
        for number, (case, wire) in enumerate(runs)
        if not _holds(case, rows[number], letters[number])
    ]
    if failures:
        raise AssertionError(f"{len(failures)} of {len(runs)} cases fail:\n" + "\n".join(failures))
    return agent


def _rows(case: Case) -> list[Row]:
    if isinstance(case.expected, Rejected):
        return []
    return case.expected if isinstance(case.expected, list) else [case.expected]


def _read(server: Client, table: str, names: list[str]) -> Iterable[tuple[int, Row]]:
    expressions = "".join(f", hex(toString({name if '(' in name else f'`{name}`'}))" for name in names)
    for source, *cells in server.rows(f"SELECT source{expressions} FROM {table}"):
        texts = (cell and bytes.fromhex(cell).decode(errors="surrogateescape") for cell in cells)
        yield source, dict(zip(names, texts, strict=True))


def _holds(case: Case, rows: list[Row], letters: list[DeadLetter]) -> bool:
    if isinstance(case.expected, Rejected):
        wanted = case.expected
        found = [wanted.reason in each.reason and wanted.column in (None, each.column) for each in letters]
        return not rows and found == [True]
    expected = _rows(case)
    stored = [{name: row[name] for name in expected[0]} for row in rows] if expected else rows
    return not letters and sorted(map(repr, stored)) == sorted(map(repr, expected))
