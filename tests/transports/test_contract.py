"""What the engine may expect of every transport."""

from types import SimpleNamespace

import pytest
import trio
import trio.testing
from hypothesis import given, settings, strategies as st

from brisvox import TransportError
from tests.transports.dialects import EVERY, OVER_WEBSOCKET, AudioSocket, Browser, Telnyx, Twilio
from tests.transports.harness import Listener, answered, connect, running, until

WEBSOCKET_WIRES = [(kind, wire) for kind in OVER_WEBSOCKET for wire in ("memory", "driver", "trio-websocket")]
every_wire = pytest.mark.parametrize(
    ("kind", "wire"), [*WEBSOCKET_WIRES, (AudioSocket, "memory"), (AudioSocket, "tcp")]
)
every_websocket_wire = pytest.mark.parametrize(("kind", "wire"), WEBSOCKET_WIRES)
every_transport = pytest.mark.parametrize("kind", EVERY)
every_websocket = pytest.mark.parametrize("kind", OVER_WEBSOCKET)

SOUND = bytes(range(1, 161)) * 12


def frame_of(ends):
    return SOUND[: ends.transport.capabilities.input_format.size(0.02)]


@every_wire
async def test_audio_and_digits_arrive_in_order_until_the_caller_hangs_up(kind, wire):
    dialect = kind()
    async with running(dialect, wire) as ends:
        ends.far.send(dialect.audio(SOUND[:1]), dialect.digit("5"), dialect.audio(SOUND[1:480]), dialect.digit("#"))
        ends.far.send(dialect.audio(SOUND[480:961]))
        await ends.far.hang_up()

        assert await ends.ended() == "left"
        assert (ends.heard, ends.digits) == (SOUND[:961], ["5", "#"])
        assert ends.transport.caller.transport == dialect.name
        assert not ends.transport.counters


@pytest.mark.parametrize("kind", [Twilio, Telnyx])
@pytest.mark.parametrize("last", [b"{", b'{"event":"media","media":{"payload":"AAAA","track":"outbound"}}'])
async def test_frames_that_arrive_together_are_passed_on_together_and_none_waits_for_a_later_read(kind, last):
    dialect, got = kind(), []
    async with answered(dialect, "driver") as (transport, far):
        frames = [dialect.audio(SOUND[start : start + 160]) for start in range(0, 1920, 160)]
        far.send(*frames[:3], dialect.mark("1"), *frames[3:11], dialect.digit("5"), frames[11], (last, False))
        await trio.testing.wait_all_tasks_blocked(0.05)
        with trio.move_on_after(0.2):
            await transport.run(SimpleNamespace(audio=got.append, digit=got.append, mark=got.append))

        assert got == ["1", SOUND[:1600], SOUND[1600:1760], "5", SOUND[1760:]]


@pytest.mark.parametrize("kind", [Twilio, Telnyx])
async def test_audio_does_not_wait_behind_a_mark_that_ends_a_read(kind):
    dialect, got = kind(), []
    async with answered(dialect, "driver") as (transport, far):
        far.send(dialect.audio(SOUND[:160]), dialect.mark("1"), dialect.mark("2"))
        await trio.testing.wait_all_tasks_blocked(0.05)
        with trio.move_on_after(0.2):
            await transport.run(SimpleNamespace(audio=got.append, mark=got.append))

        assert got == ["1", SOUND[:160], "2"]


@every_wire
async def test_our_audio_reaches_the_caller_intact(kind, wire):
    async with running(kind(), wire) as ends:
        ends.transport.send_audio(SOUND[:320])
        ends.transport.send_audio(b"")
        ends.transport.send_audio(SOUND[320:640])
        await until(lambda: SOUND[:640] in b"".join(ends.far.got("audio")))


@every_transport
async def test_a_sound_arrives_whole_and_behind_its_mark_where_there_are_marks(kind, autojump_clock):
    async with running(kind()) as ends:
        for start in 0, 320:
            ends.transport.send_sound(SOUND[start : start + 320])
        await trio.sleep(0.01)

        mark = [("mark", "sound")] if ends.transport.capabilities.marks else []
        sent = [message for message in ends.far.received if message[0] != "event"]
        assert sent == [*mark, ("audio", SOUND[:320]), *mark, ("audio", SOUND[320:640])]


@every_websocket_wire
async def test_marks_follow_their_audio_and_come_back_by_name(kind, wire):
    dialect, awkward = kind(), 'a"\\\né'
    async with running(dialect, wire) as ends:
        ends.transport.send_audio(SOUND, awkward)
        ends.transport.send_audio(b"", "end")
        ends.transport.clear()
        await until(lambda: ends.far.got("clear"))
        ends.far.send(*map(dialect.mark, ends.far.got("mark")))
        await until(lambda: len(ends.marks) == 2)

        sent = [message for message in ends.far.received if message[0] != "event"]
        assert sent == [("audio", SOUND), ("mark", awkward), ("mark", "end"), ("clear", None)]
        assert ends.marks == [awkward, "end"]


@every_wire
async def test_a_plain_close_is_a_hang_up(kind, wire):
    async with running(kind(), wire) as ends:
        await ends.far.socket.aclose()
        assert await ends.ended() == "left"


@every_websocket_wire
async def test_a_broken_connection_is_a_failure(kind, wire):
    async with running(kind(), wire) as ends:
        await ends.far.socket.aclose(1006)
        assert "connection was lost" in str(await ends.ended())


@every_wire
async def test_closing_works_when_cancelled_and_may_be_repeated(kind, wire):
    async with running(kind(), wire) as ends:
        await trio.sleep(0.01)
        with trio.CancelScope() as scope:
            scope.cancel()
            await ends.transport.aclose()
        await until(lambda: ends.far.closed)
        await ends.transport.aclose()
        ends.transport.send_audio(SOUND, "late")
        ends.transport.clear()

        assert await ends.ended() == "left"
        assert ends.far.closed.code == 1000


@every_wire
@pytest.mark.parametrize("error", [ValueError("ours"), TransportError("ours")])
async def test_a_listeners_exception_comes_out_unchanged(kind, wire, error):
    def fail(audio):
        raise error

    dialect, listener = kind(), Listener()
    listener.audio = fail
    async with answered(dialect, wire) as (transport, far):
        far.send(dialect.audio(SOUND))
        with pytest.raises(type(error)) as raised:
            await transport.run(listener)
        assert raised.value is error


@every_wire
async def test_malformed_messages_are_counted_and_survived(kind, wire):
    dialect = kind()
    async with running(dialect, wire) as ends:
        ends.far.send(*dialect.junk(), dialect.audio(SOUND))
        await until(lambda: ends.heard)

        assert ends.transport.counters == {"malformed_messages": len(dialect.junk())}
        assert (ends.heard, ends.digits, ends.marks, ends.texts, ends.outcome) == (SOUND, [], [], [], None)


@every_transport
async def test_endless_malformed_messages_end_the_call(kind, autojump_clock):
    dialect = kind()
    async with running(dialect) as ends:
        ends.far.send(*[dialect.junk()[0]] * 51)
        assert "50 malformed" in str(await ends.ended())


@every_websocket
async def test_a_new_kind_of_message_never_ends_the_call(kind, autojump_clock):
    dialect = kind()
    async with running(dialect) as ends:
        ends.far.send(*[dialect.unknown()] * 200)
        await trio.sleep(1)
        assert (ends.outcome, ends.transport.counters) == (None, {"unknown_messages": 200})


@every_websocket_wire
async def test_an_oversized_message_ends_the_call_and_the_caller_is_told_why(kind, wire):
    dialect = kind()
    async with running(dialect, wire) as ends:
        ends.far.send(dialect.audio(bytes(70_000)))
        assert "the limit is 65536" in str(await ends.ended())
        await ends.transport.aclose()
        await until(lambda: ends.far.closed)

        assert not ends.heard
        assert (ends.far.closed.code, ends.far.closed.reason) == (1008, str(ends.outcome))


@every_transport
async def test_audio_at_real_time_with_network_stalls_is_never_refused(kind, autojump_clock):
    dialect = kind()
    async with running(dialect) as ends:
        for stall in [0.2] * 50 + [12, 1, 12, 12, 0.2, 12]:
            await trio.sleep(stall)
            ends.far.send(*(dialect.audio(frame_of(ends)) for _ in range(round(stall * 50))))
        await trio.sleep(0.1)

        assert ends.outcome is None
        assert ends.transport.capabilities.input_format.seconds(len(ends.heard)) == pytest.approx(59.2)


@every_transport
async def test_audio_much_faster_than_real_time_ends_the_call(kind, autojump_clock):
    dialect = kind()
    async with running(dialect) as ends:
        for _ in range(100):
            ends.far.send(*(dialect.audio(frame_of(ends)) for _ in range(25)))
            await trio.sleep(0.1)

        assert "faster than real time" in str(ends.outcome)
        assert ends.transport.capabilities.input_format.seconds(len(ends.heard)) < 25


@every_transport
@pytest.mark.parametrize("message", [lambda dialect: dialect.audio(b"\1\1"), lambda dialect: dialect.digit("1")])
async def test_a_flood_of_small_messages_ends_the_call(kind, message, autojump_clock):
    dialect = kind()
    async with running(dialect) as ends:
        ends.far.send(*[message(dialect)] * 6100)
        assert "faster than real time" in str(await ends.ended())


@every_websocket
async def test_a_dead_connection_is_noticed(kind, autojump_clock):
    async with running(kind()) as ends:
        ends.far.socket.pong_delay = None
        assert "nothing came" in str(await ends.ended())
        assert 30 <= trio.current_time() <= 36


@every_websocket
async def test_a_quiet_caller_who_answers_pings_stays(kind, autojump_clock):
    async with running(kind()) as ends:
        await trio.sleep(300)
        assert ends.outcome is None


@every_transport
async def test_a_caller_who_stops_reading_congests_then_fails_and_closing_is_still_quick(kind, autojump_clock):
    async with running(kind(), reading=False) as ends:
        ends.far.socket.reading = False
        assert not ends.transport.congested
        for _ in range(40):
            ends.transport.send_audio(SOUND)
        assert ends.transport.congested
        assert isinstance(await ends.ended(), TransportError)
        with trio.fail_after(1.5):
            await ends.transport.aclose()


@every_transport
async def test_a_caller_who_never_starts_is_dropped(kind, autojump_clock):
    async with connect(kind()) as (near, far):
        with pytest.raises(TransportError, match="within 5 s"):
            await kind.transport.accept(near)
        await until(lambda: far.closed)
        assert trio.current_time() < 6


@every_wire
@pytest.mark.parametrize("opening", [[b"GET / HTTP/1.1"], [b'{"event":"connected"}'] * 8, [b" " * 70_000]])
async def test_a_wrong_opening_is_refused_without_waiting(kind, wire, opening):
    async with connect(kind(), wire) as (near, far):
        far.send(*((message, False) for message in opening))
        with pytest.raises(TransportError):
            await kind.transport.accept(near, within=float("inf"))
        await until(lambda: far.closed)


@every_wire
async def test_a_caller_who_leaves_before_starting_is_an_error_of_ours(kind, wire):
    async with connect(kind(), wire) as (near, far), trio.open_nursery() as nursery:
        nursery.start_soon(far.socket.aclose)  # it waits for our answer, and so for us to read
        with pytest.raises(TransportError, match="before the call started"):
            await kind.transport.accept(near)


@every_transport
async def test_cancelling_accept_closes_the_connection(kind, autojump_clock):
    async with connect(kind()) as (near, far):
        with trio.move_on_after(1):
            await kind.transport.accept(near)
        await until(lambda: far.closed)


@pytest.mark.parametrize("kind", [kind for kind in EVERY if kind is not Browser])
async def test_without_an_account_there_is_no_transfer(kind, autojump_clock):
    async with running(kind()) as ends:
        assert not ends.transport.capabilities.transfer
        with pytest.raises(TransportError, match="transfer"):
            await ends.transport.transfer("+15550100")


@every_transport
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(edits=st.lists(st.tuples(st.integers(0, 4), st.integers(0, 300), st.binary(max_size=3)), max_size=8))
def test_damaged_messages_raise_nothing_but_our_error(kind, edits):
    async def call():
        dialect = kind()
        messages = [*dialect.opening(), dialect.audio(SOUND[:40]), dialect.digit("1"), dialect.unknown()]
        for which, at, patch in edits:
            data, binary = messages[which % len(messages)]
            messages[which % len(messages)] = (
                data[: at % len(data)] + patch + data[at % len(data) + 1 :] or b"?",
                binary,
            )
        async with connect(dialect, reading=False) as (near, far):
            far.send(*messages)
            try:
                transport = await kind.transport.accept(near)
                with trio.move_on_after(0.1):
                    await transport.run(Listener())
            except TransportError as error:
                assert str(error).isascii()  # noqa: PT017 - it may become a close frame's reason

    trio.run(call, clock=trio.testing.MockClock(autojump_threshold=0))
