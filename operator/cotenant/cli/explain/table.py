"""The tables of `cotenant explain`."""

from collections.abc import Sequence

from cotenant.api.node import cgroup_files as files
from cotenant.api.node.explanation import Setting, Source, State
from cotenant.cli.output import Tone, Toned, print_table

_SOURCES_WITH_A_KEY = (Source.ANNOTATION, Source.LABEL)
_TONES = {
    State.IN_EFFECT: Tone.GOOD,
    State.EMULATED: Tone.GOOD,
    State.DIFFERS: Tone.BAD,
    State.CEDED: Tone.BAD,
    State.UNSUPPORTED: Tone.WARNING,
}


def print_settings(settings: Sequence[Setting]) -> None:
    live = any(each.state for each in settings)
    print_table(
        ("OBJECT", "SETTING", "WANTED", *(("ACTUAL", "STATE") if live else ()), "SOURCE", "RULE"),
        (
            (
                each.owner,
                each.name,
                each.wanted,
                *(_read_back(each) if live else ()),
                _source(each),
                _rule(each),
            )
            for each in settings
        ),
    )


def print_fields(settings: Sequence[Setting]) -> None:
    print_table(("FIELD", "VALUE", "SOURCE"), ((each.name, each.wanted, _source(each)) for each in settings))


def _read_back(setting: Setting) -> tuple[object, ...]:
    if setting.state is None:
        return None, None
    as_weight = setting.name == files.CPU_SHARES and setting.file not in (None, setting.name)
    actual = f"weight {setting.actual}" if as_weight else setting.actual
    return actual, Toned(setting.state, _TONES.get(setting.state, Tone.FAINT))


def _source(setting: Setting) -> str:
    return f"{setting.source} {setting.strategy}" if setting.strategy else setting.source


def _rule(setting: Setting) -> str:
    if setting.field is None:
        return setting.rule
    field = setting.field if setting.source in _SOURCES_WITH_A_KEY else setting.field.partition(".")[2]
    return f"{setting.rule} ({field})"
