"""The effects of a study's rounds: blobs, training and mixing, all off the event loop."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from peerward_agent.daemon.budget import Budget, SpentError
from peerward_agent.daemon.failures import explain
from peerward_agent.daemon.worker import Worker, WorkerDiedError
from peerward_agent.files import move_into_place
from peerward_agent.jobs.requests import TrainRound
from peerward_agent.jobs.score_requests import RoundDone, RunRound
from peerward_agent.jobs.worker import OutOfMemoryError
from peerward_agent.progress import Progress
from peerward_agent.store.home import Home
from peerward_protocol import effects, events
from peerward_protocol.errors import PeerwardError
from peerward_protocol.ledger import Ledger
from peerward_protocol.values import StudyId

log = logging.getLogger("peerward")

TRY_SEALING_EVERY = 5.0

StudyEffect = (
    effects.StorePosition
    | effects.StoreChunk
    | effects.Prune
    | effects.Train
    | effects.FinishTraining
    | effects.StopTraining
    | effects.Mix
)


class StudyWork:
    def __init__(
        self,
        home: Home,
        ledger: Ledger,
        worker: Worker,
        feed: Callable[[events.Event], None],
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
    ) -> None:
        self.activity: dict[StudyId, dict[str, object]] = {}
        self.traffic: Counter[tuple[StudyId, str]] = Counter()
        """Bytes of blobs since the last round, by direction."""
        self._home = home
        self._ledger = ledger
        self._worker = worker
        self.budget = Budget(home, ledger, worker)
        self._feed = feed
        self._spawn = spawn
        self._training: dict[StudyId, asyncio.Task[None]] = {}
        self._time_up: dict[StudyId, threading.Event] = {}
        self._thrift: dict[StudyId, int] = {}
        self._round_began: dict[StudyId, float] = {}

    def carry_out(self, effect: StudyEffect) -> None:
        match effect:
            case effects.StorePosition():
                self._store_position(effect)
            case effects.StoreChunk():
                self._home.blobs(effect.study).write_chunk(effect.blob, effect.offset, effect.data)
                if effect.last:
                    self._spawn(self._seal(effect))
            case effects.Prune():
                self._home.blobs(effect.study).prune(effect.keep)
            case effects.Train():
                self._round_began.setdefault(effect.study, time.monotonic())
                self._time_up[effect.study] = threading.Event()
                self._training[effect.study] = self._spawn(self._train(effect))
            case effects.FinishTraining():
                self._time_up[effect.study].set()
            case effects.StopTraining():
                self._training.pop(effect.study).cancel()
            case effects.Mix():
                self._spawn(self._mix(effect))

    def _store_position(self, effect: effects.StorePosition) -> None:
        study, position, db = effect.study, effect.position, self._home.db
        began, number = self._round_began.get(study), position.round - 1
        with db.transaction():
            db.set_position(study, position)
            db.note_round(study, number, position.base, began and time.monotonic() - began)
            db.note_outcomes(study, number, effect.outcomes)
            db.add_traffic(study, self.traffic[study, "sent"], self.traffic[study, "received"])
        del self.traffic[study, "sent"], self.traffic[study, "received"]
        self._round_began.pop(study, None)
        settings, label = self._ledger.studies[study].plan.settings, self._ledger.roster.label
        others = [f"{label(site)}: {o}" for site, o in effect.outcomes.items() if o != "mixed"]
        log.info(
            "%s: round %d of %d mixed %d sites into model %s.%s",
            *(settings.name, number, settings.training.rounds),
            *(len(effect.outcomes) - len(others), position.base[:12]),
            f" Not mixed: {'; '.join(sorted(others))}." if others else "",
        )

    async def _seal(self, chunk: effects.StoreChunk) -> None:
        while True:
            try:
                whole = await asyncio.to_thread(self._home.blobs(chunk.study).seal, chunk.blob)
                break
            except OSError:  # some file systems say only now that they are full
                await asyncio.sleep(TRY_SEALING_EVERY)
        self._feed((events.BlobStored if whole else events.BlobSpoilt)(chunk.study, chunk.blob))

    async def _train(self, order: effects.Train) -> None:
        outcome: events.Event
        try:
            outcome = await self._run_round(order)
        except (PeerwardError, OSError) as error:
            reason = explain("Training", order.study, error, self._feed)
            outcome = events.TrainingFailed(order.study, order.round, reason)
        finally:
            self.activity.pop(order.study, None)
        self._feed(outcome)

    async def _run_round(self, order: effects.Train) -> events.Trained:
        study, blobs = order.study, self._home.blobs(order.study)
        plan = self._ledger.studies[study].plan

        def progress(step: str, done: int, total: int) -> None:
            self.activity[study] = {"step": step, "done": done, "total": total}

        if not self._home.cases(study).exists():
            raise PeerwardError("Give the data again, with `peerward study approve --data`.")
        try:
            noise = await self.budget.allow(self._ledger.studies[study], order.round, progress)
        except SpentError:
            return events.Trained(study, order.round, None, 0, 0, None, 0.0)
        for blob in plan.fixed.id, order.base:
            await asyncio.to_thread(blobs.read, blob)
        residual = blobs.residual(order.residual) if order.residual else None
        with self._home.scratch() as folder:
            blobs.reuse_residual(residual, folder / "residual")
            job = TrainRound(
                plan=plan,
                round=order.round,
                fixed=blobs.path(plan.fixed.id),
                base=blobs.path(order.base),
                residual=residual if residual and residual.exists() else None,
                cases=self._home.cases(study),
                excluded_patients=self._home.db.config.excluded_patients,
                minimum_patients=self._home.db.config.minimum_patients,
                folder=folder,
                noise=noise,
                summary=self.budget.summary_file(self._ledger.studies[study]),
            )
            done = (ran := await self._run_within_memory(study, job, progress)).trained
            kept = blobs.unmasked if plan.settings.privacy.secure_aggregation else blobs.path
            places = {"residual": blobs.residual(done.delta.id), "delta": kept(done.delta.id)}
            for path in folder.iterdir() if ran.worth_sending else ():
                await asyncio.to_thread(move_into_place, path, places[path.name])
        self._home.db.note_training(study, order.round, done.seconds)
        if ran.attack:
            self._home.db.spending.note_attack(study, order.round - 1, ran.attack)
        return events.Trained(
            study=study,
            round=order.round,
            delta=done.delta if ran.worth_sending else None,
            samples=done.samples,
            patients=done.patients,
            loss=done.loss,
            seconds=done.seconds,
            validation=ran.validation,
        )

    async def _run_within_memory(
        self, study: StudyId, job: TrainRound, progress: Progress
    ) -> RoundDone:
        """The system ends a worker that takes too much without a word, but so may anything else,
        so only a second death in a row counts as running out.
        """
        died = False
        while True:
            thrift = self._thrift.get(study, 1)
            try:
                smaller = RunRound(replace(job, thrift=thrift))
                return await self._worker.run(smaller, progress, self._time_up[study])
            except (OutOfMemoryError, WorkerDiedError) as error:
                died = isinstance(error, WorkerDiedError) and not died
                if died:
                    log.warning("The worker died, and is started again.")
                    continue
                if 4 * thrift > job.plan.settings.training.batch_size:
                    self._thrift.pop(study, None)  # smaller steps were no cure
                    raise
                self._thrift[study] = 2 * thrift
                log.warning("Out of memory. Each step is now taken in %d passes.", 2 * thrift)

    async def _mix(self, order: effects.Mix) -> None:
        from threadpoolctl import threadpool_limits

        from peerward_protocol.measures import BadUpdateError  # NumPy would slow `status` down
        from peerward_protocol.mixing import mix

        plan, blobs = self._ledger.studies[order.study].plan, self._home.blobs(order.study)

        def mix_and_store() -> events.Mixed:
            with threadpool_limits(1):  # the other cores are the worker's
                mixture = mix(plan, order.updates, blobs.read)
            return events.Mixed(order.study, blobs.put(mixture.model.data), mixture.clipped)

        outcome: events.Event
        try:
            outcome = await asyncio.to_thread(mix_and_store)
        except BadUpdateError as error:
            outcome = events.MixFailed(order.study, str(error), error.update)
        except (OSError, MemoryError) as error:
            reason = explain("Mixing", order.study, error, self._feed)
            outcome = events.MixFailed(order.study, reason)
        self._feed(outcome)
