"""What the manual names exists: links, commands, flags, make targets and chart values."""

import functools
import re

import pytest
import typer
import yaml

from cotenant.cli.main import COMMANDS, build_app
from tests.docs.pages import PAGES, ROOT

pytestmark = pytest.mark.parametrize("page", PAGES.values(), ids=str)

# Flags of other programs that the text names without their command.
FOREIGN_FLAGS = {
    "--take-ownership",
    "--force-conflicts",
    "--force-replace",
    "--no-hooks",
    "--untar",
    "--wait",
    "--reuse-values",
    "--reset-then-reuse-values",
    "--enable-certificate-owner-ref",
    "--grace-period",
    "--root-dir",
}
_OUR_COMMAND = re.compile(r"(?:^|[|;&(] *|kubectl[ -])cotenant ([^|;&<>)#\n]*)")
_FLAG = re.compile(r"(?<![\w-])(--[a-z][\w-]*|-[a-z])")


@functools.cache
def root_command():
    return typer.main.get_command(build_app(COMMANDS))


def flags_of(command):
    return {"--help", "-h"}.union(*(each.opts + each.secondary_opts for each in command.params))


def all_flags(command):
    return flags_of(command).union(*map(all_flags, getattr(command, "commands", {}).values()))


def test_links_lead_somewhere(page):
    def is_broken(link):
        name, _, anchor = link.partition("#")
        target = (page.path.parent / name).resolve() if name else page.path
        return not target.exists() or (anchor and target in PAGES and anchor not in PAGES[target].anchors)

    assert [link for link in page.links if "://" not in link and is_broken(link)] == []


def test_commands_and_their_flags_exist(page):
    unknown = []
    for text in page.commands():
        for line in _OUR_COMMAND.findall(text.replace("\\\n", " ")):
            command, words = root_command(), line.split()
            while hasattr(command, "commands") and words and re.fullmatch("[a-z]+", words[0]):
                assert words[0] in command.commands, f"cotenant {line}"
                command = command.commands[words.pop(0)]
            unknown += [f"{flag} in {line}" for flag in _FLAG.findall(line) if flag not in flags_of(command)]
    assert unknown == []


def test_flags_that_stand_alone_exist(page):
    named = {match[0] for code in page.code if (match := re.match(r"--[a-z][\w-]*", code))}
    assert named - all_flags(root_command()) - FOREIGN_FLAGS == set()


def test_make_targets_exist(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    named = {name for text in page.commands() for name in re.findall(r"^make ([a-z][\w-]*)", text)}
    assert named - set(targets) == set()


def test_chart_values_that_are_set_exist(page):
    defaults = yaml.safe_load((ROOT / "charts/cotenant/values.yaml").read_text())
    for text in page.commands():
        for path in re.findall(r"--set(?:-\w+)?[ =]['\"]?([\w.]+)", text) if "cotenant" in text else ():
            values = defaults
            for name in path.split("."):
                if values:  # An empty map takes any key.
                    assert name in values, path
                    values = values[name]
