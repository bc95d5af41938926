"""A chat endpoint on loopback. It refuses the conversations that strict servers and chat templates refuse."""

import json
import re
from contextlib import asynccontextmanager, suppress
from itertools import pairwise

import attrs
import h11
import trio

from brisvox._tasks import open_plain_nursery

DONE, HANG = "[DONE]", object()


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def words(text):
    usage = {"choices": [], "usage": {"prompt_tokens": 20, "completion_tokens": 5}}
    return [delta(role="assistant", content=None), *(delta(content=c) for c in text), delta("stop"), usage, DONE]


def call_part(index, id=None, **function):
    return delta(tool_calls=[{"index": index, "id": id, "function": function}])


def fault(messages):
    roles = [message["role"] for message in messages]
    if roles[:2] != ["system", "user"] or "system" in roles[1:] or roles[-1] == "assistant":
        return "a conversation runs from one system message and a user's to a user's or a tool's"
    if any(one == other != "tool" for one, other in pairwise(roles)):
        return "roles must alternate"
    owed, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            if not owed or owed.pop(0) != message["tool_call_id"]:
                return "a tool message answers no call"
        elif owed:
            return "a tool call has no answer"
        elif not message["content"] and not message.get("tool_calls"):
            return "a message is empty"
        for call in message.get("tool_calls", ()):
            if call["id"] in seen or not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]):
                return "a tool call's id is repeated or malformed"
            try:
                dict(**json.loads(call["function"]["arguments"]))
            except (ValueError, TypeError):
                return "a tool call's arguments are not an object"
            seen.add(call["id"])
            owed.append(call["id"])
    return "a tool call has no answer" if owed else None


@attrs.define
class ChatServer:
    """Each answer is an HTTP status, or a list of events."""

    answers: list
    url: str = ""
    requests: list = attrs.Factory(list)
    headers: dict = attrs.Factory(dict)
    abandoned: trio.Event = attrs.Factory(trio.Event)

    async def serve(self, stream):
        connection, body = h11.Connection(h11.SERVER), b""
        while not isinstance(event := connection.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                connection.receive_data(await stream.receive_some())
            elif isinstance(event, h11.Request):
                target, self.headers = event.target, dict(event.headers)
            else:
                body += event.data
        self.requests.append(request := json.loads(body))
        if target != b"/v1/chat/completions":
            answer = 404
        else:
            answer = 400 if fault(request["messages"]) or not request["stream"] else self.answers.pop(0)
        with suppress(trio.BrokenResourceError):
            await self._answer(answer, connection, stream)

    async def _answer(self, answer, connection, stream):
        status, events = (answer, []) if isinstance(answer, int) else (200, answer)
        kind = "text/event-stream" if events else "text/html"
        await stream.send_all(connection.send(h11.Response(status_code=status, headers=[("Content-Type", kind)])))
        for event in events:
            if event is HANG:
                with suppress(trio.BrokenResourceError):
                    await stream.receive_some()
                self.abandoned.set()
                return
            data = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
            await stream.send_all(connection.send(h11.Data(data.encode())))
        await stream.send_all(connection.send(h11.EndOfMessage()))


@asynccontextmanager
async def chat_server(*answers):
    server = ChatServer(list(answers))
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    server.url = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}/v1"
    async with open_plain_nursery() as nursery:
        await nursery.start(trio.serve_listeners, server.serve, listeners)
        yield server
        nursery.cancel_scope.cancel()
