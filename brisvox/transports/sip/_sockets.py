"""The network, on real sockets under the shared poller."""

import errno
import random
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress

import trio

from brisvox.net._load import loop_load
from brisvox.net._poller import watch
from brisvox.net._resolver import resolve
from brisvox.transports.sip._connections import Connections
from brisvox.transports.sip._headers import as_ip
from brisvox.transports.sip._message import MAX_MESSAGE
from brisvox.transports.sip._network import Hop, HostPort, Receiver
from brisvox.transports.sip._ports import SipSockets, bind_udp
from brisvox.transports.sip._settings import SipSettings, Trunk

READS_A_ROUND = 8
_MAX_PACKET = 2048
_MAX_LOOKUPS = 64
_PORT_ATTEMPTS = 200


class SocketNetwork:
    """Its tasks run in ``nursery``, which its owner cancels."""

    _receiver: Receiver
    _connections: Connections

    def __init__(
        self,
        nursery: trio.Nursery,
        settings: SipSettings,
        sockets: SipSockets,
        certificate: ssl.SSLContext | None,
        authorities: Mapping[str, ssl.SSLContext],
    ) -> None:
        self.port: int = sockets.udp.getsockname()[1]
        self.tls_port: int | None = sockets.tls.getsockname()[1] if sockets.tls else None
        self._nursery = nursery
        self._settings = settings
        self._sockets = sockets
        self._certificate = certificate
        self._authorities = authorities
        self._lookups = 0
        sockets.udp.setblocking(False)

    def start(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._connections = Connections(self._nursery, receiver, self._authorities)
        self._nursery.start_soon(self._read_udp)
        self._nursery.start_soon(self._connections.accept_from, self._sockets.tcp, None)
        if self._sockets.tls and self._certificate:
            self._nursery.start_soon(self._connections.accept_from, self._sockets.tls, self._certificate)

    def send(self, data: bytes, hop: Hop) -> None:
        if hop.protocol != "udp":
            self._connections.send(data, hop)
        elif as_ip(hop.host) is not None:
            with suppress(OSError):
                self._sockets.udp.sendto(data, (hop.host, hop.port))
        elif self._lookups < _MAX_LOOKUPS:
            self._lookups += 1
            self._nursery.start_soon(self._send_by_name, data, hop)

    async def resolve(self, host: str) -> list[str]:
        found = [address for address in await resolve(host) if (":" in address) == (":" in self._settings.host)]
        if not found:
            raise OSError("it has no address of the IP version that we listen on")
        return found

    async def reach(self, hop: Hop, trunk: Trunk) -> Hop:
        if hop.protocol == "udp":
            return hop._replace(host=(await self.resolve(hop.host))[0])
        return await self._connections.reach(hop, trunk.ca_file)

    def open_media(self) -> "_MediaSocket":
        """The port is picked at random, so that workers need not agree, and a freed one is seldom reused soon."""
        ports = self._settings.rtp_ports
        for port in random.sample(ports, min(len(ports), _PORT_ATTEMPTS)):
            try:
                return _MediaSocket(self._nursery, bind_udp(self._settings.host, port))
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        raise OSError("no RTP port is free: widen the range from rtp_port_min to rtp_port_max")

    def owns(self, call_id: str) -> bool:
        return True

    async def _send_by_name(self, data: bytes, hop: Hop) -> None:
        try:
            with suppress(OSError):
                self._sockets.udp.sendto(data, ((await self.resolve(hop.host))[0], hop.port))
        finally:
            self._lookups -= 1

    async def _read_udp(self) -> None:
        def on_ready(now: float) -> None:
            for _ in range(READS_A_ROUND):
                try:
                    data, source = udp.recvfrom(MAX_MESSAGE + 1)
                except OSError:
                    return
                self._receiver.receive(data, Hop("udp", source[0], source[1]))

        with self._sockets.udp.dup() as udp:  # so that endpoints in one process can share the socket
            await watch(udp, on_ready)


class _MediaSocket:
    def __init__(self, nursery: trio.Nursery, udp: socket.socket) -> None:
        self.port: int = udp.getsockname()[1]
        self._nursery = nursery
        self._udp = udp
        self._reading: trio.CancelScope | None = None
        self._connected_to: HostPort | None = None
        self._closed = False

    def start(self, receive: Callable[[bytes, HostPort, float], None]) -> None:
        self._reading = trio.CancelScope()
        self._nursery.start_soon(self._read, self._reading, receive)

    def restrict(self, peer: HostPort) -> None:
        """The kernel then drops other senders' packets, so they cost us nothing."""
        with suppress(OSError):
            self._udp.connect(peer)
            self._connected_to = peer

    def send(self, packet: bytes, peer: HostPort) -> None:
        try:
            if self._closed:
                return
            if peer is self._connected_to:
                self._udp.send(packet)
            else:
                self._udp.sendto(packet, peer)
        except OSError:
            pass  # a full buffer, or an ICMP error about an earlier packet

    def close(self) -> None:
        self._closed = True
        if self._reading is None:
            self._udp.close()
        else:
            self._reading.cancel()

    async def _read(self, scope: trio.CancelScope, receive: Callable[[bytes, HostPort, float], None]) -> None:
        read = self._udp.recvfrom
        load = loop_load()

        def on_ready(now: float) -> None:
            # When a round outlasts a packet, one read a round would fall ever further behind.
            for _ in range(READS_A_ROUND if load.behind else 1):
                try:
                    packet, source = read(_MAX_PACKET)
                except OSError:
                    return
                if not self._closed:
                    receive(packet, source[:2], now)

        with self._udp, scope:
            await watch(self._udp, on_ready)
