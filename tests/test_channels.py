"""What differs between Flume's channels. `flushInterval` is an hour, so a wrong wait shows as a hang."""

import pytest

from rig import Client, Event, conf, pipeline
from rig.numbered import numbered, stored

HOUR = 3_600_000


@pytest.fixture
def table(modern: Client) -> Client:
    modern.sql("CREATE TABLE t (n UInt32, s String) ENGINE = MergeTree ORDER BY n")
    return modern


def test_a_batch_closes_when_the_source_waits_for_its_slots(table, start_agent):
    channel = conf.memory_channel(capacity=100, transactionCapacity=100, **{"keep-alive": 3600})
    sink = table.sink_keys() | {"flushInterval": HOUR}
    agent = start_agent(pipeline(sink, conf.spooldir_source(batchSize=30), channel))
    agent.spool(numbered(300))
    agent.wait_for_metric("EventDrainSuccessCount", 270)
    assert stored(table) == list(range(270))
    assert agent.metric("InsertCount") == 3


def test_a_spillable_channel_drains_across_its_switches_between_memory_and_disk(table, start_agent):
    channel = conf.spillable_channel(memoryCapacity=10, overflowTimeout=0)
    agent = start_agent(pipeline(table.sink_keys("late") | {"batchSize": 20, "flushInterval": HOUR}, channel=channel))
    # With no table yet, ten events fill the memory and the rest spill.
    agent.send(numbered(50), batch=10)
    table.sql("CREATE TABLE late AS t")
    agent.wait_for_metric("EventDrainSuccessCount", 50)
    assert table.rows("SELECT n FROM late ORDER BY n") == [(n,) for n in range(50)]
    assert (agent.metric("BatchUnderflowCount"), agent.metric("BatchCompleteCount")) == (1, 2)


def test_workers_on_a_kafka_channel_do_not_wait_for_each_other(table, kafka, start_agent):
    def to_partition(partition, numbers):
        return [Event(body, {"partition": str(partition)}) for body in numbers]

    kafka.create_topic("events", partitions=2)
    keys = {"partitionIdHeader": "partition", "kafka.consumer.heartbeat.interval.ms": 100}
    sink = table.sink_keys() | {"workers": 2, "batchSize": 10, "flushInterval": HOUR}
    channel = conf.kafka_channel(kafka.host, "events", **keys)
    agent = start_agent(pipeline(sink, channel=channel), kafka=True, heap="128m")
    for partition in (0, 1):
        agent.wait_for_log(rf"Adding newly assigned partitions: events-{partition}$")

    agent.send(to_partition(0, numbered(1)))
    agent.wait_for_metric("EventTakeAttemptCount", 1, "CHANNEL.c1")
    agent.send(to_partition(1, numbered(31, 1)))
    agent.wait_for_metric("EventDrainSuccessCount", 30)
    assert stored(table) == list(range(1, 31))

    agent.stop()
    assert stored(table) == list(range(31))
