"""The table of `cotenant explain`."""

from collections.abc import Sequence

from cotenant.api.explanation import Setting, Source
from cotenant.cli.output import print_table

_SOURCES_WITH_A_KEY = (Source.ANNOTATION, Source.LABEL)


def print_settings(settings: Sequence[Setting]) -> None:
    print_table(
        ("OBJECT", "SETTING", "WANTED", "SOURCE", "RULE"),
        ((each.owner, each.name, each.wanted, source_of(each), rule_of(each)) for each in settings),
    )


def source_of(setting: Setting) -> str:
    return f"{setting.source} {setting.strategy}" if setting.strategy else setting.source


def rule_of(setting: Setting) -> str:
    if setting.field is None:
        return setting.rule
    field = setting.field if setting.source in _SOURCES_WITH_A_KEY else setting.field.partition(".")[2]
    return f"{setting.rule} ({field})"
