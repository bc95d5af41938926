"""The settings of ``brisvox serve``: a TOML file, overridden by the environment, overridden by flags."""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from brisvox._cli.arguments import ProviderName
from brisvox._cli.loading import flag_options, read_value
from brisvox._types.checks import between
from brisvox._types.options import CallOptions
from brisvox.errors import ConfigError
from brisvox.server._options import ServerOptions

_MAX_FILE = 1024 * 1024
_OF_ONE_PROVIDER = "model", "url", "allow_plaintext", "options"


@attrs.frozen(kw_only=True)
class ProviderChoice:
    name: ProviderName
    model: str | None = None
    url: str | None = attrs.field(default=None, repr=False)
    allow_plaintext: bool = False
    options: Mapping[str, Any] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class ProviderSettings(ProviderChoice):
    name: ProviderName = "local"
    fallbacks: tuple[ProviderChoice, ...] = ()


@attrs.frozen(kw_only=True)
class ProcessSettings:
    workers: int = attrs.field(default=1, validator=between(1, 256))
    hang_timeout: float = attrs.field(default=30.0, validator=between(2, 86400))
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"


@attrs.frozen(kw_only=True)
class OutputSettings:
    reports: str | None = None
    recordings: str | None = None


@attrs.frozen(kw_only=True)
class Settings:
    """One field for each table of the settings file. ``docs/settings.md`` explains every setting."""

    server: ServerOptions = attrs.Factory(ServerOptions)
    process: ProcessSettings = attrs.Factory(ProcessSettings)
    provider: ProviderSettings = attrs.Factory(ProviderSettings)
    call: CallOptions = attrs.Factory(CallOptions)
    output: OutputSettings = attrs.Factory(OutputSettings)


def walk(table: type = Settings, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Every setting's path and attrs field."""
    for field in attrs.fields(table):
        if attrs.has(field.type):
            yield from walk(field.type, (*path, field.name))
        else:
            yield (*path, field.name), field


def load_settings(args: argparse.Namespace, environment: Mapping[str, str]) -> Settings:
    data = _read_file(args.config) if args.config else {}
    variables = _apply_environment(data, environment)
    if not data:
        return _apply_flags(Settings(), args)
    from brisvox._cli.tables import read_tables  # cattrs is slow to import, and flags do without it

    sources = ([str(args.config)] if args.config else []) + variables
    return _apply_flags(read_tables(data, Settings, f"bad settings in {', '.join(sources)}"), args)


def _apply_flags(settings: Settings, args: argparse.Namespace) -> Settings:
    def given(**flags: Any) -> dict[str, Any]:
        return {name: value for name, value in flags.items() if value is not None}

    provider = settings.provider
    if args.provider not in (None, provider.name):  # another provider must not inherit this one's model and URL
        provider = ProviderSettings(name=args.provider, fallbacks=provider.fallbacks)
    server_flags = ("host", "port", "public_url", "auth", "max_calls", "metrics_port")
    return attrs.evolve(
        settings,
        server=attrs.evolve(settings.server, **given(**{name: getattr(args, name) for name in server_flags})),
        process=attrs.evolve(settings.process, **given(workers=args.workers)),
        provider=attrs.evolve(
            provider,
            options={**provider.options, **flag_options(args)},
            **given(model=args.model, url=args.provider_url, allow_plaintext=args.allow_plaintext),
        ),
    )


def _read_file(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE + 1)
        if len(text) <= _MAX_FILE:
            return tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"cannot read the settings file {path}: {error.strerror}; check --config") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    raise ConfigError(f"{path} is over 1 MB, which is too large for a settings file; check --config")


def _apply_environment(data: dict[str, Any], environment: Mapping[str, str]) -> list[str]:
    """Write ``BRISVOX_<TABLE>_<KEY>`` variables into ``data``, and return their names."""
    known = {"_".join(("brisvox", *path)).upper(): (path, field) for path, field in walk()}
    prefixes = tuple(f"BRISVOX_{table.upper()}_" for table in attrs.fields_dict(Settings))
    variables = [name for name, text in environment.items() if name.startswith(prefixes) and text]
    if unknown := [name for name in variables if name not in known]:
        raise ConfigError(f"there is no setting for {', '.join(sorted(unknown))}: see docs/settings.md for the names")
    # A model and URL belong to their provider. Kept for another, they would send its key to the wrong host.
    provider = data.get("provider")
    chosen = environment.get("BRISVOX_PROVIDER_NAME")
    if chosen and isinstance(provider, dict) and chosen != provider.get("name", "local"):
        data["provider"] = {key: value for key, value in provider.items() if key not in _OF_ONE_PROVIDER}
    for name in variables:
        (*tables, key), field = known[name]
        table: Any = data
        for part in tables:
            table = table.setdefault(part, {}) if isinstance(table, dict) else None
        if isinstance(table, dict):  # else the file has a plain value here, which read_tables reports
            table[key] = environment[name] if field.type in (str, str | None) else read_value(environment[name])
    return variables
