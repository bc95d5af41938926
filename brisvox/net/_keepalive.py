"""Noticing a peer that has gone without closing its connection."""

import math

import trio

from brisvox.net._socket import MessageSocket


async def wait_until_dead(socket: MessageSocket, *, ping_after: float, pong_timeout: float) -> None:
    """Ping after ``ping_after`` seconds in which nothing arrives. Return if nothing arrives for ``pong_timeout`` more.

    Any message counts as a pong. Another task must be reading ``socket``.
    """
    began = trio.current_time()
    pinged = -math.inf
    while True:
        now = trio.current_time()
        heard = max(began, socket.last_heard)
        if heard >= pinged and now >= heard + ping_after:
            socket.ping()
            pinged = now
        if heard >= pinged:
            await trio.sleep_until(heard + ping_after)
        elif now < pinged + pong_timeout:
            # A pong wakes nobody, so look again by the time that the next ping could be due.
            await trio.sleep_until(min(pinged + pong_timeout, now + ping_after))
        else:
            return
