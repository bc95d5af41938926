"""Tokens that expire. The vendors' libraries reach only a mock, or a token server on loopback."""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
import trio

from brisvox import ConfigError, ProviderError
from brisvox.providers import AccessToken, AzureRealtime, EntraCredentials, GoogleCredentials, VertexLive, _credentials
from brisvox.providers._tokens import SharedToken
from brisvox.testing import FakeAzure, FakeVertex
from tests.providers.bench import KEY
from tests.providers.test_vendors import connect


@pytest.fixture(params=[FakeAzure, FakeVertex])
def make_fake(request):
    return request.param


async def test_calls_share_one_fetch_and_never_wait_for_a_renewal(make_fake, autojump_clock):
    fake = make_fake()
    fake.tokens.delay = 2
    provider = fake.provider(credentials=fake.tokens.fetch)
    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(connect, provider)
    for at in 3000, 3400, 3700, 9000:
        await trio.sleep_until(at)
        await connect(provider)
    assert fake.tokens.fetches == [0, 3400, 9000]
    assert [session.opened_at for session in fake.sessions] == [2] * 5 + [3000, 3400, 3700, 9002]
    assert fake.refusals == []


async def test_a_refused_token_is_replaced_once(make_fake, autojump_clock):
    fake = make_fake()
    provider = fake.provider(credentials=fake.tokens.fetch)
    await connect(provider)
    fake.tokens.revoke()
    await connect(provider)
    assert len(fake.tokens.fetches) == 2

    fake.reject_key()
    with pytest.raises(ProviderError, match="the credentials") as raised:
        await connect(provider)
    assert raised.value.permanent
    assert len(fake.tokens.fetches) == 3


async def test_a_fetch_outlives_the_call_that_gave_up_on_it(autojump_clock):
    tokens = FakeAzure().tokens
    tokens.delay = 8
    shared = SharedToken(tokens.fetch)
    with trio.move_on_after(5):
        await shared.get()
    await shared.get()
    assert (tokens.fetches, trio.current_time()) == ([0], 8)


async def test_a_fetch_has_a_deadline(autojump_clock):
    with pytest.raises(ProviderError, match="no token within 20 s") as raised:
        await SharedToken(trio.sleep_forever).get()
    assert (raised.value.permanent, trio.current_time()) == (False, 20)


async def test_a_failed_renewal_leaves_the_old_token_in_use_and_is_not_hammered(autojump_clock):
    asked = []

    async def source():
        asked.append(trio.current_time())
        if len(asked) > 1:
            raise OSError(KEY)
        return AccessToken("old", 3600)

    shared = SharedToken(source)
    for at in 0, 3400, 3401, 3406:
        await trio.sleep_until(at)
        assert (await shared.get()).value == "old"
    await trio.sleep_until(3590)
    with pytest.raises(ProviderError, match="OSError") as raised:
        await shared.get()
    assert asked == [0, 3400, 3406, 3590]
    assert KEY not in str(raised.value)
    assert raised.value.__context__ is None


async def test_a_plain_function_runs_off_the_loop_and_its_string_is_not_kept():
    threads = []
    shared = SharedToken(lambda: threads.append(threading.current_thread()) or f"token-{len(threads)}")
    assert [(await shared.get()).value for _ in range(2)] == ["token-1", "token-2"]
    assert threading.current_thread() not in threads


async def test_no_second_thread_starts_behind_one_that_is_stuck(mock_clock):
    entered = threading.Semaphore(0)
    release = threading.Event()
    shared = SharedToken(lambda: entered.release() or release.wait(30))
    shared.warm_up()
    try:
        await trio.to_thread.run_sync(entered.acquire)
        mock_clock.jump(21)
        await trio.testing.wait_all_tasks_blocked()
        with pytest.raises(ProviderError, match="still busy"):
            await shared.get()
    finally:
        release.set()


@pytest.mark.parametrize("result", [None, "", f"{KEY}\n", AccessToken(KEY, "soon")])
async def test_what_is_not_a_token_is_refused_unquoted(result):
    with pytest.raises(ProviderError, match="must return") as raised:
        await SharedToken(lambda: result).get()
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("options", [{"credentials": object()}, {"credentials": str, "api_key": KEY}])
def test_unusable_credentials_are_refused_at_construction(vendor, options):
    with pytest.raises(ConfigError, match="credentials"):
        vendor(**options)


@pytest.fixture
def token_server(monkeypatch):
    """Answers each request with its ``reply``, a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.forms.append(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            status, body = server.reply
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.forms = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def google_user(token_server):
    from google.oauth2.credentials import Credentials

    url = f"http://127.0.0.1:{token_server.server_port}/token"
    return Credentials(
        None, "refresh", token_uri=url, client_id="id", client_secret="secret", quota_project_id="billed"
    )


async def test_vertex_signs_in_with_googles_default_credentials(token_server, google_user, monkeypatch):
    asked = []
    monkeypatch.setattr("google.auth.default", lambda scopes: asked.append(scopes) or (google_user, None))
    fake = FakeVertex()
    issued = await fake.tokens.fetch()
    token_server.reply = 200, {"access_token": issued.value, "expires_in": 3600}
    provider = VertexLive(project=fake.project, dial=fake.dial)

    await connect(provider)
    await connect(provider)

    assert fake.session.headers == {"authorization": f"Bearer {issued.value}", "x-goog-user-project": "billed"}
    assert asked == [["https://www.googleapis.com/auth/cloud-platform"]]
    assert [form["refresh_token"] for form in token_server.forms] == [["refresh"]]


def test_googles_expiry_and_refusal_are_understood(token_server, google_user):
    credentials = GoogleCredentials(google_user)
    token_server.reply = 200, {"access_token": "t", "expires_in": 900}
    assert credentials().expires_in == pytest.approx(900, abs=30)

    token_server.reply = 400, {"error": "invalid_grant", "error_description": KEY}
    with pytest.raises(ProviderError, match="gcloud auth") as raised:
        credentials()
    assert raised.value.permanent
    assert KEY not in str(raised.value)


async def test_azure_without_a_key_signs_in_with_entra(monkeypatch):
    fake = FakeAzure()
    issued = await fake.tokens.fetch()
    scopes = []
    token = SimpleNamespace(token=issued.value, expires_on=time.time() + 3600)
    credential = SimpleNamespace(get_token=lambda scope: scopes.append(scope) or token)
    monkeypatch.setitem(sys.modules, "azure.identity", SimpleNamespace(DefaultAzureCredential=lambda **_: credential))
    monkeypatch.setattr(_credentials, "find_spec", lambda name: True)
    provider = AzureRealtime(url="https://contoso.example", dial=fake.dial)

    await connect(provider)
    await connect(provider)

    assert fake.session.headers == {"authorization": f"Bearer {issued.value}"}
    assert scopes == ["https://ai.azure.com/.default"]


def test_entras_own_credential_classes_work():
    identity = pytest.importorskip("azure.identity")
    from azure.core.pipeline.transport import HttpTransport

    class Canned(HttpTransport):
        """Stands in for the network, so that no request leaves the process."""

        status = 200

        def send(self, request, **_):
            body = {"access_token": "t", "expires_in": 900} if self.status == 200 else {"error_description": KEY}
            kind = "application/json"
            return SimpleNamespace(
                status_code=self.status,
                headers={},
                content_type=kind,
                request=request,
                reason="",
                text=lambda *_, **__: json.dumps(body),
            )

        def open(self): ...
        def close(self): ...
        def __exit__(self, *_): ...

    def credentials(status):
        transport = Canned()
        transport.status = status
        return EntraCredentials(
            identity.AuthorizationCodeCredential(
                "tenant", "app", "code", "http://127.0.0.1", authority="127.0.0.1", transport=transport
            )
        )

    token = credentials(200)()
    assert (token.value, token.expires_in) == ("t", pytest.approx(900, abs=30))
    with pytest.raises(ProviderError, match="ClientAuthenticationError") as raised:
        credentials(400)()
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(("build", "extra"), [(GoogleCredentials, "vertex"), (EntraCredentials, "azure")])
def test_a_missing_library_names_its_extra(build, extra, monkeypatch):
    monkeypatch.setattr(_credentials, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=f"'{extra}' extra"):
        build()
