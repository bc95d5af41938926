"""Reading RTP from a real socket."""

import socket
from itertools import groupby

import pytest
import trio

from brisvox.net._load import LoopLoad, loop_load
from brisvox.transports.sip._ports import bind_udp
from brisvox.transports.sip._sockets import READS_A_ROUND, _MediaSocket


@pytest.mark.parametrize(("behind", "rounds"), [(False, [1] * 10), (True, [READS_A_ROUND, 10 - READS_A_ROUND])])
async def test_a_loop_that_is_behind_catches_up_with_a_bounded_number_of_packets(nursery, monkeypatch, behind, rounds):
    monkeypatch.setattr(LoopLoad, "sample", lambda self, now: None)
    loop_load().behind = behind
    media = _MediaSocket(nursery, bind_udp("127.0.0.1", 0))
    with socket.socket(type=socket.SOCK_DGRAM) as phone:
        for number in range(10):
            phone.sendto(bytes([number]), ("127.0.0.1", media.port))
    send, receive = trio.open_memory_channel(10)

    media.start(lambda packet, source, now: send.send_nowait((packet[0], now)))
    with trio.fail_after(5):
        numbers, times = zip(*[await receive.receive() for _ in range(10)], strict=True)
    media.close()

    assert numbers == tuple(range(10))
    assert [len(list(same)) for _, same in groupby(times)] == rounds
