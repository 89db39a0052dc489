"""Sends peers the chunks that they ask for: in order, within the cap, and on the record."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

from peerward_agent.daemon.auditor import Auditor
from peerward_agent.store.blobs import SpoiltError
from peerward_agent.store.home import Home
from peerward_protocol import events
from peerward_protocol.allowance import Allowance
from peerward_protocol.ledger import Ledger
from peerward_protocol.messages import Chunk, Message, Want
from peerward_protocol.values import BlobId, SiteId, StudyId

MOST_QUEUED = 64


class Serving:
    def __init__(
        self,
        home: Home,
        ledger: Ledger,
        auditor: Auditor,
        feed: Callable[[events.Event], None],
        send: Callable[[SiteId, Message], None],
    ) -> None:
        self.line = Allowance()
        self._home = home
        self._ledger = ledger
        self._auditor = auditor
        self._feed = feed
        self._send = send
        self._queued: defaultdict[SiteId, set[Want]] = defaultdict(set)
        self._turn: defaultdict[SiteId, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._line_turn = asyncio.Lock()
        self._noted: dict[tuple[SiteId, StudyId], BlobId] = {}

    async def answer(self, peer: SiteId, want: Want) -> None:
        """A lock is first come, first served. What is not queued, the peer asks for again."""
        queued = self._queued[peer]
        if want in queued or len(queued) >= MOST_QUEUED:
            return
        queued.add(want)
        try:
            async with self._turn[peer]:
                await self._send_chunk(peer, want)
        except OSError as error:
            if isinstance(error, SpoiltError):
                self._feed(events.BlobSpoilt(want.study, want.blob))
            self._send(peer, want.lack)
        finally:
            queued.remove(want)

    async def _send_chunk(self, peer: SiteId, want: Want) -> None:
        blobs = self._home.blobs(want.study)
        data = await asyncio.to_thread(blobs.read_chunk, want.blob, want.offset)
        async with self._line_turn:
            await asyncio.sleep(self.line.wait(time.monotonic()))
            self.line.spend(len(data), time.monotonic())
        if not self._ledger.works_with(peer, want.study):
            return
        if self._noted.get((peer, want.study)) != want.blob:
            self._auditor.note_sending(self._ledger.studies[want.study], want.blob, peer)
            self._noted[peer, want.study] = want.blob
        self._send(peer, Chunk(study=want.study, blob=want.blob, offset=want.offset, data=data))
