"""kill -9 of an agent that drains a filled channel, which may lose nothing, and with packing double nothing."""

import random
from pathlib import Path

from chaos.ledger import Audit
from chaos.stage import CHANNEL, WIRE_FORMATS, WORKERS, Stage, set_stage
from rig import conf
from rig.faults import Cut, Fault, LoseReply, Pass, Stall

BATCH = 400
_MOST_INSERTS_IN_A_LIFE = 6
_BEFORE_THE_HOLD: list[Fault] = [*[Pass()] * 6, LoseReply(), Cut()]


def run_crashes(folder: Path, seed: int, *, kills: int, packed: bool) -> Audit:
    dice = random.Random(seed)
    with set_stage(folder) as stage:
        _fill(stage, lives=kills + 1, packed=packed)
        for life in range(kills):
            _configure_drain(stage, WIRE_FORMATS[life % 2])
            _live_and_die(stage, dice)
        _configure_drain(stage, WIRE_FORMATS[kills % 2])
        stage.agent.start()
        return stage.settle()


def _fill(stage: Stage, lives: int, *, packed: bool) -> None:
    """No source runs later, so none can make duplicates of its own."""
    stage.agent.conf = conf.pipeline(None, conf.http_source(**(conf.PACK if packed else {})), CHANNEL)
    stage.agent.start()
    for _ in range(lives):
        events = stage.ledger.numbered((_MOST_INSERTS_IN_A_LIFE + WORKERS) * BATCH)
        # Among plain events a doubled copy could hide a lost one.
        events += stage.ledger.identical(WORKERS * BATCH if packed else 0)
        stage.agent.send(events, BATCH // 4)
    stage.agent.stop()


def _configure_drain(stage: Stage, wire_format: str) -> None:
    channel = {"a1.channels": "c1"} | conf.prefixed("a1.channels.c1", CHANNEL)
    stage.agent.conf = channel | conf.sinks(k1=stage.sink(BATCH, wire_format))


def _live_and_die(stage: Stage, dice: random.Random) -> None:
    """Lets a few inserts through and holds the rest, so that the kill finds some stored and some not."""
    proxy = stage.proxy
    passing = dice.randrange(_MOST_INSERTS_IN_A_LIFE)
    fatal = proxy.insert_count + dice.randint(1, passing + WORKERS - 1)
    proxy.plan(*dice.choices(_BEFORE_THE_HOLD, k=passing))
    proxy.gamble(dice.getrandbits(32), 1, [Stall(), Stall(stored=False)])
    stage.agent.start()
    stage.agent.wait_until(lambda: proxy.insert_count >= fatal, "the insert at which to kill")
    stage.agent.kill()
    proxy.heal()
