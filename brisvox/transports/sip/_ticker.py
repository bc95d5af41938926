"""The one timer that sends every call's packets."""

from time import monotonic

import trio

from brisvox.net._load import loop_load
from brisvox.transports.sip._leg import Leg
from brisvox.transports.sip._media import Media
from brisvox.transports.sip._rtp_out import TICK

_MAX_BEHIND = 5  # ticks that are made up after a stall. More at once would overflow a phone's jitter buffer


class Ticker:
    """Its task lives only while there is a call."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._calls: dict[Leg, Media] = {}
        self._running = False

    def add(self, leg: Leg) -> None:
        if leg in self._calls:
            return
        self._calls[leg] = leg.media
        leg.media.start(trio.current_time())
        if not self._running:
            self._running = True
            self._nursery.start_soon(self._run, name="brisvox RTP ticker")

    def discard(self, leg: Leg) -> None:
        self._calls.pop(leg, None)

    async def _run(self) -> None:
        load = loop_load()
        due = trio.current_time()
        while self._calls:
            now = trio.current_time()
            missed = max(0, int((now - due) / TICK) - _MAX_BEHIND)
            began = monotonic()
            for media in list(self._calls.values()):
                media.tick(now, missed)
            load.pacing += monotonic() - began
            due += (1 + missed) * TICK
            await trio.sleep_until(due)
        self._running = False
