"""``brisvox check``: prove a provider's set-up with a short exchange, and say what to change."""

import argparse
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from brisvox._cli.check_steps import Exchange
from brisvox._cli.loading import flag_options, load_agent, make_provider
from brisvox._types.agent import Agent
from brisvox._types.provider import Provider
from brisvox.errors import BrisvoxError, ConfigError, ProviderError
from brisvox.providers._service_text import logger as service_log

_MOST_QUOTES = 5


def run(args: argparse.Namespace) -> int:
    if args.provider is None:
        raise ConfigError("say which provider to check, such as --provider openai")
    agent = load_agent(args.agent)
    provider = make_provider(
        args.provider, args.model, args.provider_url, bool(args.allow_plaintext), flag_options(args)
    )
    return 0 if trio.run(check, provider, agent, args.timeout) else 1


async def check(provider: Provider, agent: Agent, seconds: float) -> bool:
    """Run the exchange for at most ``seconds``, and print how it goes. Returns whether every step passed."""
    print(f"Checking {provider.name} ({provider.model}). None of the agent's tools will run.")
    print(
        f"This opens a few real sessions, which costs money at a paid service. It takes up to {seconds:g} s.",
        flush=True,
    )
    with _collecting() as quotes:

        def passed(step: str, detail: str) -> None:
            _show("ok", step, detail)
            quotes.clear()

        exchange = Exchange(provider, agent, passed)
        failure = await _failure_of(exchange, seconds)
    if failure is None:
        print("All passed.")
        return True
    _show("FAILED", exchange.step, failure)
    for quote in quotes[:_MOST_QUOTES]:
        _show("", "", f"> {quote}")
    print("The later steps were not run.")
    return False


async def _failure_of(exchange: Exchange, seconds: float) -> str | None:
    failure = None
    with trio.move_on_after(seconds) as limit:
        try:
            await exchange.run()
        except* BrisvoxError as errors:  # a session can be lost just as a step fails
            failure = _advice(errors.exceptions[0])
    if failure is None and limit.cancelled_caught:
        return f"the check was not over in {seconds:g} s: raise --timeout if the service is slow"
    return failure


def _advice(error: BaseException) -> str:
    if not isinstance(error, ProviderError) or error.permanent:
        return str(error)
    when = f"in {error.retry_after:g} s" if error.retry_after else "later"
    return f"{error}. Try again {when}; if it persists, check the url, the network and the service's status"


def _show(verdict: str, step: str, detail: str) -> None:
    print(f"  {verdict:<7}{step:<13}{detail}", flush=True)


class _Quotes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.texts.append(record.getMessage())


@contextmanager
def _collecting() -> Iterator[list[str]]:
    """The service's own texts, which otherwise go only to the debug log."""
    quotes = _Quotes()
    level = service_log.level
    propagate = service_log.propagate
    service_log.addHandler(quotes)
    service_log.setLevel(logging.DEBUG)
    service_log.propagate = False
    try:
        yield quotes.texts
    finally:
        service_log.removeHandler(quotes)
        service_log.setLevel(level)
        service_log.propagate = propagate
