"""Looking up hosts, so that a slow or failing resolver costs calls as little as it can."""

import ipaddress
import socket
from functools import partial
from itertools import chain, zip_longest
from math import inf

import attrs
import trio

from brisvox._tasks import offload

PATIENCE = 0.25
"""How long a look-up may take before the host's last addresses are used instead."""
REMEMBER_FOR = 3600.0
LOOKUP_TIMEOUT = 30.0
_THREADS_PER_HOST = 4  # more than one only while look-ups that timed out still hold theirs
_MAX_HOSTS = 256


async def resolve(name: str) -> list[str]:
    """The IP addresses of ``name``, in the order in which to try them. Raises ``OSError`` within 30 s if it has none.

    Tasks that ask at the same time share one look-up, which goes on if they are cancelled. If it is slow or fails,
    addresses that were found in the last hour are used.
    """
    try:
        ipaddress.ip_address(name)
    except ValueError:
        pass
    else:
        return [name]
    return await _host(name).addresses()


@attrs.define
class _Lookup:
    started: float
    done: trio.Event = attrs.Factory(trio.Event)
    problem: str = ""


class _Host:
    """One name's last addresses, and the look-up that is running for it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._threads = trio.CapacityLimiter(_THREADS_PER_HOST)
        self._lookup: _Lookup | None = None
        self._found: list[str] = []
        self._usable_until = -inf

    async def addresses(self) -> list[str]:
        lookup = self._lookup or self._start_lookup()
        can_do_without = trio.current_time() < self._usable_until
        with trio.move_on_at(lookup.started + PATIENCE if can_do_without else inf):
            await lookup.done.wait()
        if lookup.problem and not can_do_without:
            raise OSError(lookup.problem)
        return self._found

    def _start_lookup(self) -> _Lookup:
        self._lookup = _Lookup(trio.current_time())
        # A system task, because the look-up belongs to no one call.
        trio.lowlevel.spawn_system_task(self._run, self._lookup, name="brisvox look-up")
        return self._lookup

    async def _run(self, lookup: _Lookup) -> None:
        try:
            with trio.fail_after(LOOKUP_TIMEOUT):
                self._found = await _ask_resolver(self._name, self._threads)
            self._usable_until = trio.current_time() + REMEMBER_FOR
        except trio.TooSlowError:
            lookup.problem = f"the host's name was not resolved in {LOOKUP_TIMEOUT:g} s"
        except Exception as error:  # noqa: BLE001 - out of a system task, it would end the whole program
            lookup.problem = str(error) or type(error).__name__
        self._lookup = None
        lookup.done.set()


_hosts = trio.lowlevel.RunVar[dict[str, _Host] | None]("hosts", default=None)


def _host(name: str) -> _Host:
    """The record of ``name``. The one that was used longest ago makes room for it."""
    hosts = _hosts.get() or {}
    _hosts.set(hosts)
    hosts[name] = hosts.pop(name) if name in hosts else _Host(name)
    if len(hosts) > _MAX_HOSTS:
        del hosts[next(iter(hosts))]
    return hosts[name]


async def _ask_resolver(name: str, threads: trio.CapacityLimiter) -> list[str]:
    """IPv4 and IPv6 alternate in the result, so that a family with no route delays a connection only once."""
    ask = partial(socket.getaddrinfo, name, 0, type=socket.SOCK_STREAM)
    if _has_custom_resolver():
        entries = await trio.socket.getaddrinfo(name, 0, type=socket.SOCK_STREAM)
    else:
        entries = await offload(ask, limiter=threads, abandon=True)
    if not entries:
        raise OSError("the host has no address")
    families: dict[int, list[str]] = {}
    for family, _, _, _, address in entries:
        scope = f"%{address[3]}" if len(address) == 4 and address[3] else ""
        families.setdefault(family, []).append(f"{address[0]}{scope}")
    return [address for address in chain.from_iterable(zip_longest(*families.values())) if address]


def _has_custom_resolver() -> bool:
    """Whether the application has given Trio a resolver. Trio tells only whoever sets another."""
    resolver = trio.socket.set_custom_hostname_resolver(None)
    trio.socket.set_custom_hostname_resolver(resolver)
    return resolver is not None
