"""Which of a session's settings to change next, so that it matches the options. No I/O."""

from ..agents.provider import ACPProvider, SessionSetup
from ..errors import ACPOptionError
from ..protocol.settings import Setting, Settings, Value

Change = tuple[Setting, Value]


def next_change(settings: Settings, provider: ACPProvider, setup: SessionSetup) -> Change | None:
    """The model goes first, since it decides what else is offered.

    Raises:
        ACPAgentCapabilityError: The agent does not offer a setting or a value.
        ACPOptionError: The mode would stop it from asking.
    """
    config, mode = provider.spell_config(setup.config), settings.get("mode")
    wanted: dict[str, Value] = {}
    for key in sorted(config, key=lambda key: key.casefold() != "model"):
        setting = settings.require(key)
        value = wanted.setdefault(setting.id, setting.choose(config[key]))
        if setting is mode and not _is_allowed(value, provider, setup):
            raise _refusal(value, setting, provider)
        if value != setting.current:
            return setting, value
    if mode and mode.id not in wanted:
        value = _default_mode(mode, provider, setup)
        return (mode, value) if value != (mode.current or "") else None
    return None


def _default_mode(mode: Setting, provider: ACPProvider, setup: SessionSetup) -> Value:
    if provider.asking_modes:
        return provider.asking_modes[0]
    for value in (mode.current or "", *mode.choices):
        if _is_allowed(value, provider, setup):
            return value
    raise _refusal(str(mode.current), mode, provider)


def _is_allowed(mode: Value, provider: ACPProvider, setup: SessionSetup) -> bool:
    return setup.may_stop_asking or provider.keeps_asking(str(mode))


def _refusal(value: Value, mode: Setting, provider: ACPProvider) -> ACPOptionError:
    asking = [choice for choice in mode.choices if provider.keeps_asking(str(choice))]
    advice = f"Choose from {asking}, or pass" if asking else "It has no mode that asks, so pass"
    return ACPOptionError(
        f'In mode {value!r} it would change things without asking. {advice} permissions="allow".'
    )
