"""One site under torchrun: rank 0 is the daemon, whose worker leads, and the others assist.

Orders go through torchrun's store, which outlives the worker. Anyone who reaches it can read it,
and a job lists withdrawn patients, so an order only names a file in the home folder. After any
failure the group is dropped, and the next order forms a new one.
"""

import gc
import logging
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter
from torch import distributed
from torch.distributed import PrefixStore, Store, TCPStore  # type: ignore[attr-defined]

from peerward_agent.jobs.requests import TrainRound
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.team import ALONE, ProcessGroup, Team
from peerward_agent.startup import processes

log = logging.getLogger("peerward")

PATIENCE = timedelta(minutes=10)
"""How long a process waits for another within a round."""
_ORDER: TypeAdapter[tuple[int, Path] | None] = TypeAdapter(tuple[int, Path] | None)
_JOB = TypeAdapter(TrainRound)


@contextmanager
def leading(job: TrainRound) -> Iterator[Team]:
    """Call the assistants to this round, if there are any, and a whole network is to be run."""
    one_is_enough = job.plan.settings.model.train == "head" or find_hardware().device.type == "mps"
    if processes().size == 1 or one_is_enough:
        yield ALONE
        return
    member = _Member.of_this_process()
    number = member.group or member.store.add("groups", 1)
    (file := job.folder / "order").write_bytes(_JOB.dump_json(job))
    member.give(_ORDER.dump_json((number, file)))
    try:
        with member.in_group(number) as team:
            yield team
    except RuntimeError as error:
        if member.store.check([failed := f"failed/{number}"]):
            raise RuntimeError(member.store.get(failed).decode()) from error
        raise
    finally:
        file.unlink(missing_ok=True)


def assist(take_part: Callable[[TrainRound, Team], object]) -> None:
    """Take part in each round, until dismissed."""
    member = _Member.of_this_process()
    for number, file in member.orders():
        try:
            with member.in_group(number) as team:
                take_part(_JOB.validate_json(file.read_bytes()), team)
        except Exception as error:  # the site says why, and tries the round again
            log.warning("Process %d left the round: %s", processes().rank, error)


def dismiss() -> None:
    _Member.of_this_process().give(_ORDER.dump_json(None))


@dataclass
class _Member:
    store: Store
    group: int = 0
    team: Team = ALONE
    order: int = 0

    @classmethod
    @cache
    def of_this_process(cls) -> Self:
        address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        store = TCPStore(address, port, timeout=PATIENCE)
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
        return cls(PrefixStore(f"peerward/{attempt}", store))

    def give(self, order: bytes) -> None:
        self.store.set(self._skip_given(), order.decode())

    def orders(self) -> Iterator[tuple[int, Path]]:
        """Only ever the newest: the worker that gave an older one has died or given up."""
        while True:
            self.store.wait([f"order/{self.order}"], timedelta(days=3650))
            self._skip_given()
            if not (order := _ORDER.validate_json(self.store.get(f"order/{self.order - 1}"))):
                return self._leave()
            yield order

    @contextmanager
    def in_group(self, number: int) -> Iterator[Team]:
        try:
            if self.group != number:
                self._leave()
                rank, size = processes()
                on_gpus = find_hardware().device.type == "cuda"
                distributed.init_process_group(
                    "cpu:gloo,cuda:nccl" if on_gpus else "gloo",
                    store=PrefixStore(f"group/{number}", self.store),
                    rank=rank,
                    world_size=size,
                    timeout=PATIENCE,
                )
                self.group, self.team = number, ProcessGroup()
                log.info("Process %d joins the site's training.", rank)
            yield self.team
        except Exception as error:
            reason = "out of memory" if isinstance(error, MemoryError) else error
            self.store.compare_set(f"failed/{number}", "", f"process {processes().rank}: {reason}")
            traceback.clear_frames(error.__traceback__)
            self._leave()
            raise

    def _skip_given(self) -> str:
        while self.store.check([key := f"order/{self.order}"]):
            self.order += 1
        return key

    def _leave(self) -> None:
        """The others learn of it when its sockets close, which is once nothing holds the group."""
        self.team.disband()
        self.group, self.team = 0, ALONE
        if distributed.is_initialized():
            distributed.destroy_process_group()
            gc.collect()
