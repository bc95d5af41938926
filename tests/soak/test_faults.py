"""Faults of the provider and of the machine, as the callers of a real ``brisvox serve`` meet them."""

import os
import re
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from pathlib import Path

import pytest
import trio

from brisvox import CallerTurn, load_report
from brisvox.testing import CallTool, FakeRealtime, Say
from tests.cli.running import call, run_server
from tests.server.clients import fetch, until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits")]

AGENT = str(Path(__file__).with_name("busy_agent.py"))
CALLS = 6
ANSWER = "That is booked"
DEAD_AIR = 5.0
AUDIBLE_GAP = 0.1


@asynccontextmanager
async def bookings(*flags, **variables):
    """A server, and its provider, whose model makes a new booking for each turn and then confirms it."""
    guests = count()

    def reply(conversation):
        if isinstance(conversation[-1], CallerTurn):
            return CallTool("book", {"name": f"guest {next(guests)}"})
        return Say(ANSWER, 2.0)

    service = FakeRealtime(reply)
    async with (
        service.listen() as url,
        run_server(url, AGENT, "--no-auth", "--metrics-port=0", *flags, **variables) as server,
    ):
        yield server, service


@asynccontextmanager
async def calls(server, number=CALLS):
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(call(server)) for _ in range(number)]


async def all_book(callers):
    """Each caller asks once, and must hear the whole confirmation with no dead air before it."""

    async def book(caller):
        await caller.say("A table")
        asked = trio.current_time()
        assert await caller.hear(45) == ANSWER
        assert longest_silence(caller, since=asked) < DEAD_AIR
        assert max(caller.gaps, default=0) < AUDIBLE_GAP
        assert not caller.closed

    async with trio.open_nursery() as nursery:
        for caller in callers:
            nursery.start_soon(book, caller)


def longest_silence(caller, since):
    longest = 0.0
    for stretch in sorted([*caller.stretches, *caller.sounds], key=lambda stretch: stretch.start):
        longest = max(longest, stretch.start - since, *(stretch.gaps if stretch.end > since else ()))
        since = max(since, stretch.end)
    return longest


def reports_in(folder):
    return [load_report(path.read_text()) for path in folder.glob("*.json")]


@pytest.mark.parametrize(("status", "retry_after"), [(503, False), (429, True)])
async def test_an_outage_ends_no_call_and_what_callers_said_meanwhile_is_answered(status, retry_after):
    seconds = 12
    async with bookings() as (server, service), calls(server) as callers:
        await all_book(callers)

        began = trio.current_time()
        service.outage(seconds, status, retry_after=retry_after)
        async with calls(server, 2) as newcomers:
            await all_book(callers + newcomers)
            refused = sum(began <= at < began + seconds for at in service.connects)
            await all_book(callers + newcomers)

    everyone = callers + newcomers
    print(f"{refused} refused attempts by {len(everyone)} calls in {seconds} s")
    assert all(caller.sounds for caller in everyone)
    assert refused <= len(everyone) * (2 if retry_after else seconds)


async def test_a_full_disk_costs_only_the_files(tmp_path):
    import resource

    folders = {"BRISVOX_OUTPUT_REPORTS": str(tmp_path), "BRISVOX_OUTPUT_RECORDINGS": str(tmp_path)}
    async with bookings(**folders) as (server, _):
        async with calls(server, 3) as callers:
            await all_book(callers)

            usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
            async with calls(server, 3) as newcomers:
                await all_book(callers + newcomers)
                assert (await fetch(server.port, "/readyz")).status == 200
        await server.metric_reaches("calls_active", 0)
        metrics = await server.metrics()

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        async with calls(server, 1) as later:
            await all_book(later)
        await server.metric_reaches("calls_active", 0)

    assert metrics["call_counters_total recording_failed"] == 6
    assert metrics["call_counters_total report_failed"] >= 6
    assert len(set(re.findall(r"ERROR call=(\w+)", server.output))) == 6
    [whole] = [report for report in reports_in(tmp_path) if report.end_reason]
    assert [record.outcome for record in whole.tools] == ["succeeded"]
    assert (tmp_path / f"{whole.call_id}.wav").stat().st_size > 50_000


@pytest.mark.parametrize("workers", [1, 2])
async def test_a_stalled_log_costs_only_lines_and_does_not_hold_up_the_exit(workers):
    async with bookings(f"--workers={workers}", LINES_PER_BOOKING="150") as (server, _):
        await server.metric_reaches("workers", workers)
        async with calls(server) as callers:
            async with server.not_reading:
                for _ in range(3):
                    await all_book(callers)
                async with calls(server, 2) as newcomers:
                    await all_book(callers + newcomers)
                dropped = (await server.metrics())["log_lines_dropped_total"]
            await server.said(r"\d+ lines of output were dropped")

        async with server.not_reading:
            async with calls(server) as callers:
                await all_book(callers)
            server.process.terminate()
            with trio.fail_after(15):
                assert await server.exited() == 0

    print(f"{dropped:.0f} lines dropped")
    assert dropped > 0


async def test_a_killed_worker_leaves_every_side_effect_on_disk_and_other_callers_hear_nothing_of_it(tmp_path):
    flags = "--workers=2", f"--max-calls={CALLS // 2}"
    async with bookings(*flags, BRISVOX_OUTPUT_REPORTS=str(tmp_path)) as (server, _):
        await server.metric_reaches("workers", 2)
        async with calls(server) as callers:
            for _ in range(2):
                await all_book(callers)

            os.kill(killed := server.workers[0], signal.SIGKILL)
            await until(lambda: sum(caller.closed for caller in callers) == CALLS // 2)
            survivors = [caller for caller in callers if not caller.closed]
            await all_book(survivors)
            await server.metric_reaches("workers", 2)
            async with calls(server, 1) as newcomers:
                await all_book(survivors + newcomers)
        server.process.terminate()
        assert await server.exited() == 0

    reports = reports_in(tmp_path)
    unfinished = [report for report in reports if report.end_reason is None]
    assert (len(unfinished), len(reports)) == (CALLS // 2, CALLS + 1)
    for report in unfinished:
        assert [record.outcome for record in report.tools] == ["succeeded"] * 2
        assert all(f"process {killed}" in record.output for record in report.tools)
