"""Headless Chromium, and a real server in a thread of its own, since Playwright does not run under Trio."""

import shutil
import threading
import wave
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial

import pytest
import trio

from brisvox import Agent, open_call, serve
from brisvox.audio import pcm16
from brisvox.server import Credentials

MICROPHONE = pcm16(48_000)


class Site:
    """``call`` is the newest call and ``transport`` its line."""

    def __init__(self, provider, agent, options):
        self.provider, self.agent, self.call, self.transport = provider, agent, None, None
        started = Future()
        self._thread = threading.Thread(target=trio.run, args=(self._serve, options, started), daemon=True)
        self._thread.start()
        self.server = started.result(timeout=30)

    def run(self, action):
        return trio.from_thread.run_sync(action, trio_token=self._trio)

    def stop(self):
        if self._thread.is_alive():
            self.run(self._scope.cancel)
            self._thread.join()

    async def _serve(self, options, started):
        unset = Credentials(browser_token=None, twilio_auth_token=None, telnyx_token=None, telnyx_api_key=None)
        async with trio.open_nursery() as nursery:
            self._trio, self._scope = trio.lowlevel.current_trio_token(), nursery.cancel_scope
            # Chromium starting on the same cores must not look like overload.
            server = partial(serve, self._answer, port=0, max_lag=60, credentials=unset, **options)
            started.set_result(await nursery.start(server))

    async def _answer(self, transport):
        self.transport = transport
        async with open_call(transport, self.agent, self.provider) as self.call:
            await self.call.wait()


@pytest.fixture
def open_site():
    with ExitStack() as cleanup:

        def open_site(provider, agent=Agent("Help."), **options):  # noqa: B008 - it is frozen
            site = Site(provider, agent, options)
            cleanup.callback(site.stop)
            return site

        yield open_site


@pytest.fixture
def open_page(tmp_path):
    """Opens a link with ``speech`` as the microphone. A script error or a policy violation fails the test."""
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "these tests need Chromium on the PATH"
    expect.set_options(timeout=20_000)
    errors = []
    with sync_playwright() as playwright, ExitStack() as cleanup:

        def open_page(link, speech=b"", *, allow_microphone=True, flags=(), **context):
            with wave.open(str(path := tmp_path / "microphone.wav"), "wb") as file:
                file.setparams((1, MICROPHONE.width, MICROPHONE.rate, 0, "NONE", ""))
                file.writeframes(speech + MICROPHONE.silence(MICROPHONE.size(0.5)))
            flags = [
                "--use-fake-device-for-media-stream",
                f"--use-file-for-fake-audio-capture={path}%noloop",
                "--use-fake-ui-for-media-stream" + ("" if allow_microphone else "=deny"),
                "--no-proxy-server",
                *flags,
            ]
            browser = playwright.chromium.launch(executable_path=chromium, args=flags)
            cleanup.callback(browser.close)
            page = browser.new_page(**context)
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
            page.goto(link)
            return page

        yield open_page
    assert not errors
