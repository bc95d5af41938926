import pytest
import trio
from hypothesis import given, settings, strategies as st

from brisvox import AgentTurn, CallerTurn, ConfigError, Note, ProviderError, ToolUse, Usage
from brisvox._types.tools import ToolSpec
from brisvox.providers.local import ChatEndpoint, ChatRequest, _endpoint as endpoint
from brisvox.providers.local._messages import to_messages
from tests.local.chat_server import DONE, HANG, call_part, chat_server, delta, fault, words

HELLO = ChatRequest("Be brief.", (CallerTurn("hello"),))


async def ask(url, request=HELLO, **options):
    chat, text = ChatEndpoint(url, "small", **options), []
    await chat.prepare()
    result = await chat.respond(request, text.append)
    return "".join(text), result


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
async def test_answer_streams_from_any_spelling_of_the_url(path):
    async with chat_server(words("Grüß dich.")) as server:
        text, result = await ask(server.url.removesuffix("/v1") + path)

    assert (text, result.usage) == ("Grüß dich.", Usage(input_text=20, output_text=5))
    assert server.requests[0]["model"] == "small"


async def test_only_the_endpoints_own_key_is_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.delenv("BRISVOX_CHAT_API_KEY", raising=False)
    async with chat_server(words("a"), words("b")) as server:
        await ask(server.url)
        assert b"authorization" not in server.headers
        monkeypatch.setenv("BRISVOX_CHAT_API_KEY", "for-chat\n")
        await ask(server.url)
        assert server.headers[b"authorization"] == b"Bearer for-chat"


@pytest.mark.parametrize(
    "parts",
    [
        [
            call_part(0, "x", name="a"),
            call_part(1, "y", name="b"),
            call_part(0, arguments='{"n"'),
            call_part(0, arguments=":1}"),
        ],
        [call_part(0, "x", name="a", arguments='{"n":1}'), call_part(0, "y", name="b", arguments="{}")],
        [call_part(None, "", name="a", arguments='{"n":1}'), call_part(None, "", name="b", arguments="{}")],
    ],
    ids=["interleaved", "one index", "no index or id"],
)
async def test_parallel_tool_calls_are_put_together(parts):
    async with chat_server([*parts, delta("tool_calls"), DONE]) as server:
        _, result = await ask(server.url)

    assert result.tool_calls == (("a", '{"n":1}'), ("b", "{}"))


async def test_forbidden_tools_are_not_offered():
    async with chat_server(words("a")) as server:
        await ask(server.url, ChatRequest("Be brief.", (), (ToolSpec("t", "", {}),), may_call_tools=False))

    assert "tools" not in server.requests[0]


@pytest.mark.parametrize(
    ("answer", "permanent", "cause"),
    [
        (400, True, "model is named"),
        (401, True, "BRISVOX_CHAT_API_KEY"),
        (404, True, "model's name"),
        (200, True, "does not stream"),
        (429, False, "HTTP 429"),
        (503, False, "HTTP 503"),
        ([delta(content="Hal")], False, "broke off"),
        (["not json"], False, "not part of a chat completion"),
        ([{"error": {"message": "secret"}}], False, "reported an error"),
        ([delta(content="secret" * 200_000)], False, "SSEError"),
        ([call_part(0, name="a"), *[call_part(0, arguments="secret" * 100_000)] * 20], False, "over 8 MB"),
        ([call_part(index, name="a") for index in range(200)], False, "more than 128"),
    ],
)
async def test_failures_are_sorted_and_quote_nothing(answer, permanent, cause):
    async with chat_server(answer) as server:
        with pytest.raises(ProviderError, match=cause) as raised:
            await ask(server.url + "?token=secret" * (answer == 404), api_key="secret")

    assert raised.value.permanent == permanent
    assert "secret" not in str(raised.value)


async def test_endpoint_that_is_not_running_is_named():
    with trio.socket.socket() as unheard:
        await unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ProviderError, match=r"cannot connect to the chat endpoint at 127\.0\.0\.1") as raised:
            await ask(f"http://me:secret@127.0.0.1:{unheard.getsockname()[1]}")

    assert not raised.value.permanent


async def test_stalled_answer_has_a_deadline(monkeypatch):
    monkeypatch.setattr(endpoint, "ANSWER_TIMEOUT", 0.5)
    async with chat_server([delta(content="a"), HANG]) as server:
        with pytest.raises(ProviderError, match="did not finish"):
            await ask(server.url)


@pytest.mark.filterwarnings("error")
async def test_cancelling_closes_the_connection_so_that_the_server_stops():
    async with chat_server([delta(content="a"), HANG]) as server:
        with trio.CancelScope() as scope:
            await ChatEndpoint(server.url).respond(HELLO, lambda _: scope.cancel())
        with trio.fail_after(30):
            await server.abandoned.wait()

    assert scope.cancelled_caught


@pytest.mark.parametrize(
    "url", ["", "localhost:11434", "ws://localhost", "http://", "http://host:port", "http://[", "http://a\nb"]
)
def test_bad_url_is_refused_at_once(url):
    with pytest.raises(ConfigError, match="such as http://"):
        ChatEndpoint(url)


ENTRIES = [
    CallerTurn("a"),
    AgentTurn("b"),
    Note("c"),
    ToolUse("t", "{}", "1"),
    ToolUse("t", '{"bro', "1"),
    ToolUse("t", "[]", "1"),
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(ENTRIES), max_size=8))
def test_any_history_makes_a_conversation_that_servers_accept(entries):
    assert fault(to_messages(ChatRequest("Be brief.", tuple(entries)))) is None
