"""The effects of secure aggregation, off the event loop. All their randomness is the system's."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress

from peerward_agent.daemon.failures import explain
from peerward_agent.store.home import Home
from peerward_protocol import effects, events
from peerward_protocol.errors import PeerwardError
from peerward_protocol.secure.sharing import SECRET_BYTES, make_offer
from peerward_protocol.site import Site

log = logging.getLogger("peerward")

SecureEffect = effects.MakeOffer | effects.Mask | effects.Unmask


class SecureWork:
    def __init__(self, home: Home, site: Site, feed: Callable[[events.Event], None]) -> None:
        self._home = home
        self._identity = site.identity
        self._studies = site.ledger.studies
        self._feed = feed

    async def carry_out(self, order: SecureEffect) -> None:
        match order:
            case effects.MakeOffer():
                nonce = secrets.token_hex(32)
                given = order.study, order.round, order.footing, order.holders, nonce
                offer = await asyncio.to_thread(make_offer, self._identity, *given)
                self._feed(events.Offered(order.study, offer))
            case effects.Mask():
                self._feed(await self._mask(order))
            case effects.Unmask():
                self._feed(await self._unmask(order))

    async def _mask(self, order: effects.Mask) -> events.Event:
        from peerward_protocol.secure.masking import mask  # NumPy would slow `status` down

        plan, blobs = self._studies[order.study].plan, self._home.blobs(order.study)

        def mask_and_store() -> events.Masked:
            unmasked = blobs.unmasked(order.unmasked)
            data = unmasked.read_bytes()
            unmasked.unlink()
            fresh = secrets.token_bytes(SECRET_BYTES), secrets.token_hex(32)
            masking, pieces = mask(self._identity, plan, order, data, *fresh)
            delta = blobs.put_pieces(pieces)
            with suppress(FileNotFoundError):
                blobs.residual(order.unmasked).replace(blobs.residual(delta.id))
            return events.Masked(order.study, order, delta, masking)

        try:
            return await asyncio.to_thread(mask_and_store)
        except (PeerwardError, OSError, MemoryError) as error:
            reason = explain("Masking", order.study, error, self._feed)
            return events.TrainingFailed(order.study, order.round, reason)

    async def _unmask(self, order: effects.Unmask) -> events.Event:
        from peerward_protocol.secure.masking import GarbageError, unmask

        study, blobs = self._studies[order.study], self._home.blobs(order.study)
        try:
            model = await asyncio.to_thread(
                lambda: blobs.put(unmask(study.plan, order, blobs.read).data)
            )
        except GarbageError as error:
            log.warning("%s: round %d is void, as %s.", study.name, order.chosen.round, error)
            return events.MixFailed(order.study, str(error), garbage=True)
        except (OSError, MemoryError) as error:
            reason = explain("Unmasking", order.study, error, self._feed)
            return events.MixFailed(order.study, reason)
        return events.Mixed(order.study, model, frozenset())
