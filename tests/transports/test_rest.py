"""Hanging up and transferring, against a fake of each carrier's API."""

import ssl
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
import trio
import trustme

from brisvox import ConfigError, TransportError
from brisvox.net._tls import tls_context
from brisvox.transports import TelnyxAccount, TwilioAccount
from tests.transports.carrier_api import SECRET, carrier_api
from tests.transports.dialects import ACCOUNT_SID, Telnyx, Twilio
from tests.transports.harness import answered, running, until

ACCOUNTS = {Twilio: TwilioAccount, Telnyx: TelnyxAccount}
NUMBER = "+15550100"
both = pytest.mark.parametrize("kind", ACCOUNTS)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@asynccontextmanager
async def call(kind, secret=SECRET, ssl_context=None):
    async with carrier_api(ssl_context) as api:
        account = ACCOUNTS[kind](secret, api_url=api.url + "/")
        async with running(kind(), account=account) as ends:
            yield ends, api


@both
async def test_a_transferred_call_is_not_hung_up_or_transferred_again(kind):
    async with call(kind) as (ends, api):
        assert ends.transport.capabilities.transfer
        await ends.transport.transfer(NUMBER)
        with pytest.raises(TransportError, match="already"):
            await ends.transport.transfer(NUMBER)
    assert (api.actions, api.requests) == ([("transfer", NUMBER)], 1)


@both
@pytest.mark.parametrize("end", ["stop", "reset"])
async def test_a_stream_that_ends_before_the_transfer_is_answered_is_no_hang_up(kind, end):
    async def end_stream():
        await (ends.far.hang_up() if end == "stop" else ends.far.socket.aclose(1006))
        await trio.sleep(0.05)

    async with call(kind) as (ends, api):
        api.before_answering = end_stream
        await ends.transport.transfer(NUMBER)
        assert ends.outcome is None
        assert await ends.ended() == "left"


@both
@pytest.mark.parametrize("status", [307, 404, 429, 500])
async def test_a_refused_transfer_is_reported_and_never_retried(kind, status):
    async with call(kind) as (ends, api):
        api.status = status
        with pytest.raises(TransportError, match=f"HTTP {status}"):
            await ends.transport.transfer(NUMBER)
        assert (api.requests, ends.outcome) == (1, None)


@both
async def test_wrong_credentials_are_named_but_not_quoted(kind):
    async with call(kind, "wrong-key") as (ends, api):
        with pytest.raises(TransportError, match="401: check the account's credentials") as raised:
            await ends.transport.transfer(NUMBER)
    assert "wrong-key" not in str(raised.value)
    assert not api.actions


@both
async def test_a_transfer_has_a_deadline(kind, mock_clock):
    async def hang():
        api.before_answering = trio.lowlevel.checkpoint
        mock_clock.jump(10)
        await trio.sleep_forever()

    mock_clock.rate = 1
    async with call(kind) as (ends, api):
        api.before_answering = hang
        with pytest.raises(TransportError, match="within 10 s; it may still act"):
            await ends.transport.transfer(NUMBER)


async def test_the_carriers_certificate_is_verified(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    async with call(Twilio, ssl_context=context) as (ends, api):
        with pytest.raises(TransportError, match="ConnectError"):
            await ends.transport.transfer(NUMBER)
        assert api.requests == 0

        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        await ends.transport.transfer(NUMBER)
        assert api.actions == [("transfer", NUMBER)]


@both
async def test_only_a_phone_number_is_dialled(kind):
    async with call(kind) as (ends, api):
        for number in ["", "5550100", "+1555</Dial><Say>", "+15550100\n", "+1٢٣٤"]:
            with pytest.raises(ConfigError, match=r"E\.164"):
                await ends.transport.transfer(number)
        assert api.requests == 0


@pytest.mark.parametrize(("kind", "name"), [(Twilio, "callSid"), (Twilio, "accountSid"), (Telnyx, "call_control_id")])
@pytest.mark.parametrize("value", ["", "..", "a/../b", "a?b", "a#b", "a%2Fb", "a\n"])
async def test_an_id_from_the_wire_cannot_change_the_path(kind, name, value):
    async with carrier_api() as api:
        with pytest.raises(TransportError, match=name):
            async with answered(kind(**{name: value}), account=ACCOUNTS[kind](SECRET, api_url=api.url)):
                pass
        assert api.requests == 0


async def test_a_configured_account_sid_is_used_whatever_the_stream_says():
    async with carrier_api() as api:
        account = TwilioAccount(SECRET, ACCOUNT_SID, api.url)
        async with running(Twilio(accountSid="AC9"), account=account) as ends:
            await ends.transport.transfer(NUMBER)
    assert api.actions == [("transfer", NUMBER)]


async def test_closing_the_stream_is_all_that_twilio_needs():
    async with call(Twilio) as (ends, api):
        await ends.transport.aclose()
        await until(lambda: ends.far.closed)
    assert api.requests == 0


async def test_telnyx_is_told_once_to_hang_up_even_when_we_are_cancelled():
    async with call(Telnyx) as (ends, api):
        with trio.CancelScope() as scope:
            scope.cancel()
            await ends.transport.aclose()
    assert (api.actions, api.requests) == ([("hangup",)], 1)


async def test_telnyx_hangs_up_a_call_whose_stream_broke():
    async with call(Telnyx) as (ends, api):
        await ends.far.socket.aclose(1006)
        assert isinstance(await ends.ended(), TransportError)
    assert api.actions == [("hangup",)]


async def test_telnyx_does_not_hang_up_on_a_caller_who_left():
    async with call(Telnyx) as (ends, api):
        await ends.far.hang_up()
        await ends.ended()
    assert api.requests == 0


async def test_a_hang_up_that_gets_no_answer_is_given_up_and_counted(mock_clock):
    async def hang():
        mock_clock.jump(2)
        await trio.sleep_forever()

    async with call(Telnyx) as (ends, api):
        api.before_answering = hang
        await ends.transport.aclose()
    assert ends.transport.counters == {"unconfirmed_hang_ups": 1}


@both
def test_an_account_hides_its_secret_and_refuses_what_cannot_work(kind):
    assert SECRET not in repr(ACCOUNTS[kind](SECRET))
    for secret in ["", SECRET + "\n", None]:
        with pytest.raises(ConfigError, match="copy it again") as raised:
            ACCOUNTS[kind](secret)
        assert SECRET not in str(raised.value)
    for url in ["http://carrier.invalid", "carrier.invalid", "https://", "https://carrier.invalid:port"]:
        with pytest.raises(ConfigError, match="https://"):
            ACCOUNTS[kind](SECRET, api_url=url)


FIRST_REQUEST = """
import sys, threading, trio
from tests.transports.carrier_api import SECRET, carrier_api
from tests.transports.dialects import Twilio
from tests.transports.harness import running
from brisvox.transports import TwilioAccount

def note(event, arguments):
    if event == "import" and threading.current_thread() is threading.main_thread():
        print(arguments[0])

async def main():
    async with carrier_api() as api, running(Twilio(), account=TwilioAccount(SECRET, api_url=api.url)) as ends:
        assert "httpx2" not in sys.modules and "numpy" not in sys.modules
        sys.addaudithook(note)
        await ends.transport.transfer("+15550100")

trio.run(main)
"""


def test_the_first_request_imports_nothing_on_the_event_loop(pytestconfig):
    command = [sys.executable, "-c", FIRST_REQUEST]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)
    assert (result.stderr, result.stdout.split()) == ("", [])


async def test_a_request_to_the_carrier_leaves_the_websockets_tls_handshake_as_it_was(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    async with call(Twilio, ssl_context=context) as (ends, _):
        await ends.transport.transfer(NUMBER)

    hello = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        tls_context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname="example.com").do_handshake()
    assert b"http/1.1" not in hello.read()
