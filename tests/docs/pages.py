"""The manual, parsed.

A comment on the line before a code block says how to take it:

    <!-- example: fails -->                  it must be refused
    <!-- example: warns -->                  a config that must be accepted with a warning
    <!-- example: fragment -->               it is incomplete, or its output is not to be compared
    <!-- example: fails, saved as a.yaml --> later commands on the page find it under that name
"""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PATHS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_MARK = re.compile(r"<!-- example: (?:(fails|warns|fragment)(?:, )?)?(?:saved as (\S+))? -->\s*")
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?[^\n]*\n(.*?)^\1$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str
    mark: str | None = None
    saved_as: str | None = None

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    def documents(self):
        """Return the texts that may be manifests: the block itself, or its here-documents."""
        if self.language in ("yaml", "json"):
            return [self.text]
        return [body for _, body in _HEREDOC.findall(self.text)]

    def commands(self):
        """Return each shell command, with the output that is shown below it."""
        found, lines = [], iter(self.text.splitlines())
        for line in lines if self.language in ("sh", "bash", "console") else ():
            if self.language == "console" and not line.startswith("$ "):
                found[-1][1].append(line)
                continue
            command = line.removeprefix("$ ")
            while command.endswith("\\") or (
                re.search(r"<<-?\s*['\"]?\w", command) and not _HEREDOC.search(command)
            ):
                command += "\n" + next(lines)
            found.append((command, []))
        return found


class Page:
    def __init__(self, path):
        self.path = path
        self.blocks, self.links, self.code, self.anchors = [], [], [], set()
        tokens = MarkdownIt().enable("table").parse(path.read_text())
        for before, token in zip([None, *tokens], tokens, strict=False):
            if token.type == "fence":
                self.blocks.append(Block(path, token.map[0] + 1, token.info, token.content, *_mark(before)))
            if token.type == "inline" and before.type == "heading_open":
                self._add_anchor("".join(child.content for child in token.children))
            for child in token.children or ():
                self.links += filter(None, (child.attrGet("href"), child.attrGet("src")))
                if child.type == "code_inline":
                    self.code.append(child.content)

    def __str__(self):
        return self.path.name

    def commands(self):
        """Return all that could be a command: those of blocks, and code in the text."""
        return [*(command for block in self.blocks for command, _ in block.commands()), *self.code]

    def _add_anchor(self, heading):
        """Name it as GitHub does."""
        name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        names = (name, *(f"{name}-{number}" for number in range(1, 100)))
        self.anchors.add(next(each for each in names if each not in self.anchors))


def _mark(token):
    if not (token and token.content.startswith("<!-- example")):
        return ()
    mark = _MARK.fullmatch(token.content)
    assert mark, f"{token.content.strip()} is not understood; see tests/docs/pages.py"
    return mark.groups()


PAGES = {path: Page(path) for path in PATHS}
BLOCKS = [block for page in PAGES.values() for block in page.blocks]
