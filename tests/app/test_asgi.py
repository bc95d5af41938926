"""An app in an asyncio host. The host has the main thread, and its callers a Trio run in another."""

import asyncio
import json
import logging
import signal
import socket
import threading
import time
from contextlib import asynccontextmanager, nullcontext, suppress
from urllib.parse import urlencode, urlsplit

import hypercorn.asyncio
import pytest
import trio
import uvicorn
from fastapi import FastAPI
from trio_websocket import ConnectionClosed

from brisvox import Agent, App, BrisvoxError, ConfigError, tool
from brisvox.server._browser import mounted_at
from brisvox.testing import CallTool, Say, ScriptedCaller, ScriptedProvider, dial_twilio
from brisvox.transports import _websocket
from tests.server import clients
from tests.server.clients import BROWSER_TOKEN, CALL, CREDENTIALS, HOST, PUBLIC, UPGRADE, connect, signed, until
from tests.server.fake_carrier import CREDENTIALS as DIALLING, OWN, fake_carrier

CLOSE = {"Connection": "close"}
OPEN = {"auth": False, "max_lag": 60}


async def fetch(port, target, headers=(), **keywords):
    return await clients.fetch(port, target, CLOSE | dict(headers), **keywords)


@asynccontextmanager
async def on_uvicorn(api, listener):
    server = uvicorn.Server(uvicorn.Config(api, log_config=None))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield lambda: setattr(server, "should_exit", True)
    finally:
        server.should_exit = True
        await serving


@asynccontextmanager
async def on_hypercorn(api, listener):
    stop = asyncio.Event()
    config = hypercorn.Config.from_mapping(bind=f"fd://{listener.detach()}", graceful_timeout=0.1)
    serving = asyncio.create_task(hypercorn.asyncio.serve(api, config, shutdown_trigger=stop.wait))
    loop = asyncio.get_running_loop()
    try:
        yield lambda: loop.call_soon_threadsafe(stop.set)
    finally:
        stop.set()
        await serving


both = pytest.mark.parametrize("host", [on_uvicorn, on_hypercorn])


def run(host, api, client):
    """``client`` gets the port, and a function that tells the host to stop."""

    async def main():
        listener = socket.create_server((HOST, 0))
        port = listener.getsockname()[1]
        async with host(api, listener) as stop:
            await asyncio.to_thread(trio.run, client, port, stop)

    asyncio.run(main())


async def get(voice, path, root_path=""):
    """A request with no server."""
    response = {}

    async def send(message):
        response.update(message)

    await voice({"type": "http", "method": "GET", "path": path, "root_path": root_path, "headers": []}, None, send)
    return response


def mounted(voice):
    api = FastAPI(lifespan=voice.lifespan)
    api.mount("/voice", voice)
    return api


def make_app(script=(), *, tools=(), greeting=None, **keywords):
    reports = []
    agent = Agent("Help.", tools, greeting=greeting)
    return App(agent, provider=ScriptedProvider(script), after_call=reports.append, asyncio=True, **keywords), reports


def browse(port, path="/browser"):
    return connect(port, path, {"type": "hello"}, {"Origin": f"http://{HOST}:{port}"})


async def close_code(websocket):
    with trio.fail_after(20), suppress(ConnectionClosed):
        while True:
            await websocket.get_message()
    return websocket.closed.code


@both
def test_under_a_prefix_a_signed_call_is_answered_and_a_route_steers_it(host):
    async def lifespan():
        yield asyncio.get_running_loop()

    app, reports = make_app(["Yes"], lifespan=lifespan)
    voice = app.asgi(credentials=CREDENTIALS, public_url=PUBLIC, max_lag=60, max_calls=1, metrics_port=0)
    api = mounted(voice)

    @api.post("/steer")
    async def steer():
        [call] = voice.calls.values()
        await call.reply("Agree.")
        return voice.shared is asyncio.get_running_loop()

    async def client(port, _):
        target = "/voice/twilio/voice?plan=gold"
        assert (await fetch(port, target, signed(f"{PUBLIC}/twilio/voice", CALL), body=urlencode(CALL))).status == 403
        stream = clients.stream_of(await fetch(port, target, signed(PUBLIC + target, CALL), body=urlencode(CALL)))
        assert stream.get("url").startswith("wss://voice.example.com/voice/twilio/")
        path, caller = urlsplit(stream.get("url")).path, ScriptedCaller(pause=0.1)
        parameters = {each.get("name"): each.get("value") for each in stream}
        async with dial_twilio(f"ws://{HOST}:{port}{path}", caller, parameters=parameters, call_sid="CA1"):
            await until(lambda: voice.calls)
            assert (await fetch(port, "/steer", body="")).text == "true"
            assert await caller.hear() == "Yes"
            assert (await fetch(port, "/voice/readyz")).status == 503
            assert "already had its stream" in (await clients.fetch(port, path, UPGRADE)).text
        await until(lambda: reports)
        assert 'reason="replayed"} 1' in (await fetch(voice.metrics_port, "/metrics")).text

    run(host, api, client)

    assert (reports[0].end_reason, reports[0].caller.parameters["plan"]) == ("caller_left", "gold")


@both
def test_the_page_its_link_and_the_bounds(host, capsys, caplog, monkeypatch):
    monkeypatch.delenv("BRISVOX_BROWSER_TOKEN", raising=False)
    caplog.set_level(logging.INFO)
    app, reports = make_app()
    voice = app.asgi(max_lag=60, handshake_timeout=0.5)

    async def client(port, _):
        page = await fetch(port, "/voice/")
        assert "<html" in page.text
        assert "connect-src 'self'" in page.headers["content-security-policy"]
        assert (await fetch(port, "/voice/app.js")).status == 200
        assert (await fetch(port, "/voice/browser?token=wrong")).status == 401
        assert (await fetch(port, "/voice/twilio/voice", body="x" * 33_000)).status == 413
        assert (await fetch(port, "/voice/twilio/voice", {"Content-Length": 9}, method="POST")).status == 408
        address = voice.link.replace("#", "browser?")
        async with browse(port, address) as websocket:
            assert json.loads(await websocket.get_message())["type"] == "ready"
        await until(lambda: reports)
        async with browse(port, address) as websocket:
            await websocket.send_message(bytes(70_000))
            assert await close_code(websocket) == 1009

    run(host, mounted(voice), client)

    assert voice.link.startswith("/voice/#token=")
    assert voice.link in capsys.readouterr().out
    assert voice.link.partition("=")[2] not in caplog.text
    assert reports[0].end_reason == "caller_left"


@pytest.mark.parametrize(
    ("base", "prefix", "result"),
    [
        ("https://voice", "", "https://voice"),
        ("https://voice/", "/voice", "https://voice/voice"),
        ("https://a/voice", "/voice", "https://a/voice"),
        ("https://a/invoice", "/voice", "https://a/invoice/voice"),
        ("https://a/api", "/api/voice", "https://a/api/voice"),
    ],
)
def test_the_public_url_may_name_the_prefix_or_not(base, prefix, result):
    assert mounted_at(base, prefix) == result


def test_a_forgotten_lifespan_is_explained(caplog):
    voice = make_app()[0].asgi()
    api = FastAPI()
    api.mount("/voice", voice)

    async def client(port, _):
        reply = await fetch(port, "/voice/healthz")
        assert reply.status == 500
        assert "FastAPI(lifespan=voice.lifespan)" in reply.text

    run(on_hypercorn, api, client)

    assert "FastAPI(lifespan=voice.lifespan)" in caplog.text
    with pytest.raises(ConfigError, match="has not been started"):
        _ = voice.calls
    with pytest.raises(ConfigError, match="no host or port"):
        make_app()[0].asgi(port=8080)


@pytest.fixture
def signals():
    """uvicorn raises each signal again once it has stopped."""
    seen = []
    before = {number: signal.signal(number, lambda number, _: seen.append(number)) for number in (2, 15)}
    yield seen
    for number, handler in before.items():
        signal.signal(number, handler)


def test_uvicorn_gets_sigterm_only_once_the_calls_are_over_and_ctrl_c_hurries_them(signals):
    app, reports = make_app(["Bye"])
    voice = app.asgi(**OPEN)

    async def client(port, _):
        caller = ScriptedCaller()
        async with dial_twilio(f"ws://{HOST}:{port}/twilio", caller):
            await until(lambda: voice.calls)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
            await trio.sleep(0.3)  # longer than uvicorn takes to close its connections
            assert "shutting down" in (await fetch(port, "/readyz")).text
            assert not reports
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            assert await caller.hear() == "Bye"
            await until(lambda: signals)

    run(on_uvicorn, voice, client)

    assert (signals, reports[0].end_reason) == ([signal.SIGTERM], "closed")


@pytest.mark.parametrize("host", [on_uvicorn, pytest.param(on_hypercorn, marks=pytest.mark.slow)])
def test_a_host_that_stops_with_no_signal_loses_no_side_effect_or_report(host):
    steps = []

    async def lifespan():
        yield
        steps.append(f"closed after {len(reports)}")

    @tool(asyncio=True)
    async def book() -> None:
        """Book."""
        steps.append("began")
        await asyncio.sleep(0.5)
        steps.append("booked")

    app, reports = make_app([CallTool("book"), "Bye", "Bye"], tools=[book], greeting="Book.", lifespan=lifespan)

    async def client(port, stop):
        caller = ScriptedCaller()
        async with dial_twilio(f"ws://{HOST}:{port}/twilio", caller):
            await until(lambda: steps)
            stop()
            await caller.wait_closed()
        assert host is on_uvicorn or "Bye" in "".join(caller.heard)

    run(host, app.asgi(**OPEN), client)

    assert steps == ["began", "booked", "closed after 1"]
    assert reports[0].tools[0].outcome == "succeeded"


def test_a_quiet_browser_is_kept_while_it_echoes_marks_and_dropped_when_it_does_not(monkeypatch):
    monkeypatch.setattr(_websocket, "_PING_AFTER", 0.1)
    monkeypatch.setattr(_websocket, "SILENCE_TIMEOUT", 0.5)
    app, reports = make_app()

    async def client(port, _):
        async with browse(port) as websocket:
            await websocket.get_message()
            for _ in range(6):
                await websocket.send_message(await websocket.get_message())
            assert not reports
            assert await close_code(websocket) == 1008

    run(on_hypercorn, app.asgi(**OPEN), client)

    assert reports[0].end_reason == "transport_failed"


@pytest.mark.parametrize("form", ["serving", "asgi"])
def test_a_blocked_loop_stalls_a_caller_only_under_asgi_where_no_audio_is_lost(form):
    app, _ = make_app([Say("One two", seconds=1.2)], greeting="Count.")
    voice = app.asgi(**OPEN)
    loops, arrived = [], []

    async def client(port):
        caller, release = ScriptedCaller(pause=1), threading.Event()
        async with dial_twilio(f"ws://{HOST}:{port}/twilio", caller):
            await caller.wait_for_speech()
            loops[0].call_soon_threadsafe(release.wait, 20)
            await trio.sleep(0.1)
            before = len(caller.chunks)
            with trio.move_on_after(10 if form == "serving" else 0.4):
                await until(lambda: len(caller.chunks) > before)
            arrived.append(len(caller.chunks) > before)
            release.set()
            await until(lambda: "".join(caller.heard) == "One two")

    async def main():
        loops.append(asyncio.get_running_loop())
        with socket.create_server((HOST, 0)) as listener:
            port = listener.getsockname()[1]
            async with app.serving(port=0, **OPEN) if form == "serving" else on_hypercorn(voice, listener) as server:
                await asyncio.to_thread(trio.run, client, getattr(server, "port", port))

    asyncio.run(main())

    assert arrived == [form == "serving"]


@pytest.mark.parametrize(("error", "reason"), [(None, "caller_left"), (KeyError, "closed")])
def test_leaving_serving_drains_but_an_exception_says_goodbye(error, reason):
    app, reports = make_app(["Bye"])

    async def client(port):
        caller = ScriptedCaller()
        async with dial_twilio(f"ws://{HOST}:{port}/twilio", caller):
            await (caller.wait_closed() if error else until(lambda: left))
            await trio.sleep(0.1)
        return caller.heard

    async def main():
        with pytest.raises(error) if error else nullcontext():
            async with app.serving(port=0, **OPEN) as server:
                calling = asyncio.create_task(asyncio.to_thread(trio.run, client, server.port))
                while not server.calls:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                left.append(True)
                if error:
                    raise error
        assert [report.end_reason for report in reports] == [reason]
        assert await calling == (["Bye"] if error else [])

    left = []
    asyncio.run(main())

    assert "brisvox" not in [thread.name for thread in threading.enumerate()]


def test_leaving_serving_waits_for_a_thread_that_is_slow_to_end(monkeypatch):
    run = threading.Thread.run
    monkeypatch.setattr(threading.Thread, "run", lambda self: (run(self), time.sleep(0.1)))

    async def main():
        async with make_app([])[0].serving(port=0, **OPEN):
            pass

    asyncio.run(main())

    assert "brisvox" not in [thread.name for thread in threading.enumerate()]


def test_a_failure_to_start_is_raised_in_the_host_and_a_slow_start_can_be_cancelled():
    steps = []

    async def broken():
        raise OSError("no database")
        yield

    async def slow():
        try:
            yield await asyncio.Event().wait()
        finally:
            steps.append("cancelled")

    async def main():
        with pytest.raises(ConfigError, match="no database"):
            async with make_app(lifespan=broken)[0].asgi().lifespan(None):
                steps.append("started")
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.2), make_app(lifespan=slow)[0].serving(port=0):
                steps.append("started")

    asyncio.run(main())

    assert steps == ["cancelled"]


def test_a_lifespan_that_fails_later_stops_the_server_and_is_raised_on_leaving():
    crash = asyncio.Event()

    async def background():
        await crash.wait()
        raise OSError

    async def lifespan():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(background())
            yield

    async def main():
        voice = make_app(lifespan=lifespan)[0].asgi()
        async with voice.lifespan(None), asyncio.timeout(20):
            crash.set()
            while (await get(voice, "/healthz"))["status"] != 503:
                pass

    with pytest.raises(BrisvoxError, match="lifespan raised OSError"):
        asyncio.run(main())


def test_a_lasting_token_is_not_printed(capsys):
    async def main():
        voice = make_app()[0].asgi(credentials=CREDENTIALS, public_url=PUBLIC)
        outer = FastAPI()
        outer.mount("/api", mounted(voice))
        async with voice.lifespan(outer):
            assert voice.link == f"{PUBLIC}/api/voice/#token={BROWSER_TOKEN}"

    asyncio.run(main())

    assert f"{PUBLIC}/api/voice/\n" in capsys.readouterr().out


def test_the_page_gets_its_final_slash_and_a_lagging_host_takes_no_more_calls():
    async def main():
        voice = make_app()[0].asgi(max_lag=0.005)
        async with voice.lifespan(None), asyncio.timeout(20):
            assert (b"location", b"./voice/") in (await get(voice, "/voice", "/voice"))["headers"]
            while b"overloaded" not in (await get(voice, "/readyz"))["body"]:
                time.sleep(0.04)  # noqa: ASYNC251

    asyncio.run(main())


def test_under_a_prefix_a_route_places_a_call_whose_callbacks_go_to_this_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    app, _ = make_app()
    with socket.create_server((HOST, 0)) as api_socket:
        urls = {"public_url": "https://all.example.com", "callback_url": PUBLIC}
        api_url = f"http://{HOST}:{api_socket.getsockname()[1]}"
        voice = app.asgi(credentials=DIALLING["twilio"], twilio_api_url=api_url, max_lag=60, **urls)
        api = mounted(voice)

        @api.post("/dial")
        async def dial():
            result = await voice.dial("+15550142", caller_id=OWN)
            return [result.outcome, result.report.end_reason]

        async def client(port, _):
            async def hang_up():
                (await carrier.phone()).hang_up()

            async with fake_carrier("twilio", api_socket) as carrier:
                carrier.port = port
                carrier.nursery.start_soon(hang_up)
                assert json.loads((await fetch(port, "/dial", body="")).text) == ["answered", "caller_left"]
            assert carrier.calls[0].fields["StatusCallback"].startswith(f"{PUBLIC}/voice/twilio/")

        run(on_uvicorn, api, client)
