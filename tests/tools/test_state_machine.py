"""Any order of calls, barge-ins, timeouts, withdrawals, lost sessions and repeats keeps the promises."""

import itertools
import json
import queue
import re
from collections import Counter

import trio
import trio.testing
from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from brisvox import ToolContext, ToolError, tool
from brisvox._types.tools import ToolCall
from tests.tools.bench import Bench

requests = st.lists(
    st.tuples(
        st.sampled_from(["book", "book", "book", "look", "fail", "crash", "nonesuch"]), st.sampled_from([0, 1, 8, 500])
    ),
    min_size=1,
    max_size=3,
)


def keys_in(text):
    return re.findall(r"<(.*?)>", text)


class World(Bench):
    """Plays the engine, and keeps its own account of what the model and the caller know."""

    def __init__(self):
        @tool
        async def book(ctx: ToolContext, seconds: int):
            self.keys.append(ctx.idempotency_key)
            call_id = self.started[-1].call_id
            assert self.unsettled.get(seconds, set()) <= self.overtaken, "booked twice"
            self.unsettled.setdefault(seconds, set()).add(ctx.idempotency_key)
            self.turn_of[ctx.idempotency_key] = self.turn
            await trio.sleep(seconds)
            self.booked.append(ctx.idempotency_key)
            self.overtaken |= self.known_before[call_id]
            return f"<{ctx.idempotency_key}>"

        @tool(read_only=True)
        async def look(seconds: int):
            await trio.sleep(seconds)

        @tool
        async def fail(ctx: ToolContext, seconds: int):
            self.keys.append(ctx.idempotency_key)
            await trio.sleep(seconds)
            raise ToolError("no")

        @tool
        async def crash(ctx: ToolContext, seconds: int):
            assert self.crash_keys.setdefault(seconds, ctx.idempotency_key) == ctx.idempotency_key, "a new key"
            await trio.sleep(seconds)
            raise ConnectionError

        super().__init__([book, look, fail, crash], orphan_window=1e9, rounds_per_turn=4, grace=2)
        self.responses = itertools.count()
        self.response_of = {}  # for every admitted call id
        self.session_calls = []
        self.withdrawn = set()
        self.answers = {}  # by call id
        self.ignored = set()  # ids whose answers the provider dropped
        self.confirmed = set()
        self.notes = []
        self.keys, self.booked = [], []
        self.unsettled = {}  # seconds -> keys
        self.turn = 0
        self.turn_of = {}  # by key
        self.known_before = {}  # call id -> the bookings of earlier turns that the model knew of when it made the call
        self.overtaken = set()  # those that were known before a booking which succeeded
        self.free_before = {}  # call id -> the bookings that could not stand in its way
        self.crash_keys = {}  # by seconds

    def tools_answered(self, answers, then):
        ids = [answer.call.call_id for answer in answers]
        assert not (self.answers.keys() | self.withdrawn) & set(ids), "answered twice, or after a withdrawal"
        assert ids == [call_id for call_id in self.response_of if call_id in ids], "out of order"
        for answer in answers:
            assert not self.free_before[answer.call.call_id] & set(keys_in(answer.output)), "a booking was lost"
        self.answers |= {answer.call.call_id: answer for answer in answers}

    def respond(self, wanted, completed):
        calls = [self.admit(name, seconds=seconds) for name, seconds in wanted]
        self.response_of |= dict.fromkeys((call.call_id for call in calls), next(self.responses))
        self.session_calls += calls
        known = {key for key in self.told(repeats=True) if self.turn_of[key] < self.turn}
        self.known_before |= {call.call_id: known for call in calls}
        self.free_before |= {call.call_id: set() if self.ignored else set(self.overtaken) for call in calls}
        self.runner.start(calls, self.tools) if completed else self.runner.refuse(calls)

    def withdraw(self, index):
        call_id = self.session_calls[-1 - index % len(self.session_calls)].call_id
        if call_id not in self.confirmed:
            (self.ignored if call_id in self.answers else self.withdrawn).add(call_id)
            self.runner.withdraw([call_id])

    def told(self, *, repeats):
        """How often the model got each booking's result."""
        kept = [answer for call_id, answer in self.answers.items() if call_id not in self.ignored]
        texts = [answer.output for answer in kept if repeats or not answer.error] + self.notes
        return Counter(keys_in(" ".join(texts)))

    def confirm(self):
        self.confirmed |= self.answers.keys()
        told = self.told(repeats=True)
        for runs in self.unsettled.values():
            runs.difference_update(told)
        self.runner.confirm()

    def new_turn(self):
        super().new_turn()
        self.turn += 1
        assert not self.runner.busy

    def take_notes(self):
        self.notes += self.runner.take_notes()
        assert self.told(repeats=True).keys() == set(self.booked), "a result was lost"

    def check_at_end(self):
        self.take_notes()
        assert self.answers.keys() == self.response_of.keys() - self.withdrawn
        assert Counter(record.call_id for record in self.records) == Counter(self.response_of.keys())
        assert len({*self.keys, *self.crash_keys.values()}) == len(self.keys) + len(self.crash_keys)
        assert set(self.told(repeats=False).values()) <= {1}, "a result was reported twice"
        assert all(json.loads(answer.output)["error"] for answer in self.answers.values() if answer.error)
        assert not self.runner.working


class Tools(RuleBasedStateMachine):
    """Hypothesis calls the rules, so Trio runs as its guest, one step at a time."""

    def __init__(self):
        super().__init__()
        self.callbacks, self.result = queue.SimpleQueue(), None
        self.send, receive = trio.open_memory_channel(1)
        trio.lowlevel.start_guest_run(
            self.main,
            receive,
            run_sync_soon_threadsafe=self.callbacks.put,
            done_callback=lambda result: setattr(self, "result", result),
            host_uses_signal_set_wakeup_fd=True,
            clock=trio.testing.MockClock(autojump_threshold=0),
        )
        self.world = World()

    async def main(self, pauses):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.world.runner.run, self.world)
            async for seconds, done in pauses:
                await trio.sleep(seconds)
                done.append(True)

    def drive(self, finished):
        while not finished() and self.result is None:
            self.callbacks.get(timeout=30)()

    @rule(seconds=st.sampled_from([0.001, 0.001, 2, 6, 130]))
    def wait(self, seconds):
        done = []
        self.send.send_nowait((seconds, done))
        self.drive(lambda: done)
        assert self.result is None
        assert seconds < 5 or not self.world.runner.busy, "a round outlasted its timeout"

    @rule(wanted=requests, completed=st.sampled_from([True, True, True, False]), pause=st.sampled_from([0.001, 2, 0]))
    def respond(self, wanted, completed, pause):
        self.world.respond(wanted, completed)
        if pause:
            self.wait(pause)

    @rule(bookings=st.lists(st.tuples(st.sampled_from([0, 1]), st.booleans()), min_size=2, max_size=4))
    def change_their_mind(self, bookings):
        for seconds, talks_over in bookings:
            self.respond([("book", seconds)], completed=True, pause=2)
            if talks_over:
                self.barge_in()

    @rule()
    def barge_in(self):
        self.world.new_turn()

    @precondition(lambda self: self.world.session_calls)
    @rule(index=st.integers(0, 3), look=st.booleans())
    def withdraw(self, index, look):
        self.world.withdraw(index)
        if look and not self.world.runner.busy:
            self.world.take_notes()

    @precondition(lambda self: self.world.session_calls)
    @rule()
    def repeat_an_id(self):
        assert not self.world.runner.admit(ToolCall(self.world.session_calls[0].call_id, "book", '{"seconds": 0}'))

    @rule()
    def lose_the_session(self):
        self.world.session_calls.clear()
        self.world.runner.new_session()

    @precondition(lambda self: not self.world.runner.busy)
    @rule(heard=st.booleans())
    def reply(self, heard):
        self.world.take_notes()
        if heard:
            self.world.confirm()

    def teardown(self):
        closed_at = trio.current_time()
        try:
            self.world.runner.close()
        finally:
            self.send.close()
            self.drive(lambda: False)
        self.result.unwrap()
        assert all(record.at + record.seconds <= closed_at + 2.001 for record in self.world.records)
        assert not [
            error for error in self.world.exceptions if not isinstance(error, ToolError | ConnectionError | None)
        ]
        self.world.check_at_end()


TestTools = Tools.TestCase
TestTools.settings = settings(derandomize=True, max_examples=400, stateful_step_count=30, deadline=None, database=None)
