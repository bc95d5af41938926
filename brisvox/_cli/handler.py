"""The handler that ``brisvox serve`` gives its server: one agent, as the settings describe it."""

import logging
import os
from importlib import import_module
from pathlib import Path

from brisvox._call.api import open_call
from brisvox._call.disk import UncheckedPath, explain, is_wrong_path
from brisvox._call.setup import check_call
from brisvox._cli.loading import make_provider
from brisvox._cli.settings import Settings
from brisvox._types.agent import Agent
from brisvox._types.transport import Transport
from brisvox.errors import ConfigError

logger = logging.getLogger(__name__)

_PHONE_ONLY = (
    "the page's calls will be refused, because a browser cannot be transferred: to use the page, leave out the tool "
    "%s; to call by phone, set TWILIO_AUTH_TOKEN or TELNYX_API_KEY"
)


class AgentHandler:
    """Answers every call with the same agent, and saves the report and the recording if the settings ask for them."""

    def __init__(self, agent: Agent, settings: Settings) -> None:
        self._agent = agent
        self._options = settings.call
        self._browser = settings.server.browser
        choices = settings.provider, *settings.provider.fallbacks
        self._providers = [make_provider(each.name, each.model, each.url, each.allow_plaintext) for each in choices]
        self._reports = _folder(settings.output.reports, "reports")
        self._recordings = _folder(settings.output.recordings, "recordings")

    async def prepare(self) -> None:
        """Refuse what cannot work, and load now what would otherwise stall the first calls."""
        await check_call(self._agent, self._providers)
        if self._browser and (tools := [tool.spec.name for tool in self._agent.tools if "transfer" in tool.needs]):
            logger.warning(_PHONE_ONLY, ", ".join(tools))
        if self._reports:
            import_module("brisvox._types.stored")

    async def __call__(self, transport: Transport) -> None:
        async with open_call(
            transport,
            self._agent,
            self._providers,
            options=self._options,
            record=UncheckedPath(self._recordings / f"{transport.call_id}.wav") if self._recordings else None,
            report=UncheckedPath(self._reports / f"{transport.call_id}.json") if self._reports else None,
        ) as call:
            await call.wait()


def _folder(name: str | None, setting: str) -> Path | None:
    if not name:
        return None
    folder = Path(name).expanduser()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold what callers said
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and not is_wrong_path(error):
            logger.error("cannot make the folder %s: %s; calls are answered without it", folder, explain(error))
            return folder
        raise ConfigError(f"cannot make the folder {folder}: {error}; change output.{setting}") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise ConfigError(f"cannot write to the folder {folder}: change its owner, or output.{setting}")
    return folder
