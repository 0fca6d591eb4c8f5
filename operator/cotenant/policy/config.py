"""Understanding the ConfigMap: what each key says, and every mistake in it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cotenant.api.conform import MAX_PROBLEMS, Problem, conform, join_path, nearest
from cotenant.api.documents import InvalidDocument, parse_document
from cotenant.api.errors import printable, quoted
from cotenant.api.objects import Object, overlay
from cotenant.api.selector import InvalidSelector, Selector, parse_selector
from cotenant.policy.config_keys import CONFIG_KEYS, ConfigKey

_KEYS_NOT_ACTED_ON = ("cpu-normalization-config", "resource-amplification-config")


@dataclass(frozen=True)
class Finding:
    key: str
    path: str
    cause: str
    remedy: str
    value: Any = None

    def __str__(self) -> str:
        place = f"{self.key}: {self.path}" if self.path else self.key
        return printable(f"{place}: {self.cause}; {self.remedy}")


@dataclass(frozen=True)
class Entry:
    path: str
    name: str
    selector: Selector | None  # None matches no node.
    strategy: Object  # With all that it inherits.

    def __str__(self) -> str:
        return f"{self.path} ({quoted(self.name)})" if self.name else self.path


@dataclass(frozen=True)
class KeyConfig:
    """One key without errors. `document` is what the user wrote, in the canonical spelling."""

    document: Object
    cluster: Object
    entries: tuple[Entry, ...]

    def matching(self, labels: Mapping[str, str]) -> list[Entry]:
        """Return the entries that select a node. Only the first applies."""
        return [entry for entry in self.entries if entry.selector and entry.selector.matches(labels)]


@dataclass
class ConfigCheck:
    """`good` holds every key that has no error. An absent key is there too, with its defaults."""

    good: dict[str, KeyConfig] = field(default_factory=dict)
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)


def check_config(data: Mapping[str, str], binary_keys: Collection[str] = ()) -> ConfigCheck:
    """`binary_keys` are those under the ConfigMap's binaryData."""
    check = ConfigCheck()
    for name, key in CONFIG_KEYS.items():
        errors: list[Problem] = []
        warnings: list[Problem] = []
        understood = _read_key(key, data.get(name), errors, warnings)
        if name in binary_keys:  # `kubectl create configmap --from-file` puts a UTF-16 file there.
            cause = "it is under binaryData, which is not read"
            errors.append(Problem("", cause, "save it as UTF-8 and put it under data"))
        if not errors:
            check.good[name] = understood
        for findings, problems in ((check.errors, errors), (check.warnings, warnings)):
            findings += [Finding(name, p.path, p.cause, p.remedy, p.value) for p in problems[:MAX_PROBLEMS]]
    for name in [name for name in data if name not in CONFIG_KEYS][:MAX_PROBLEMS]:
        if name in _KEYS_NOT_ACTED_ON:
            check.warnings.append(Finding(name, "", "Cotenant does not act on this key", "it can stay"))
        elif guess := nearest(name, CONFIG_KEYS, cutoff=0.75):
            check.warnings.append(
                Finding(name, "", "unknown key, which is ignored", f'did you mean "{guess}"?')
            )
    return check


def pair_problems(key: ConfigKey, strategy: Object, path: str) -> Iterator[Problem]:
    """Yield the pairs of a merged strategy that are out of order."""
    for pair in key.pairs:
        block = strategy
        for name in pair.within:
            block = block.get(name, {})
        lower, upper = block.get(pair.lower, pair.lower_default), block.get(pair.upper, pair.upper_default)
        if isinstance(lower, int) and isinstance(upper, int) and lower >= upper:
            yield Problem(
                ".".join((path, *pair.within, pair.lower)),
                f"{lower} is not below {pair.upper}, which is {upper} here",
                f"lower {pair.lower}, or raise {pair.upper}",
                lower,
            )


def _read_key(key: ConfigKey, text: str | None, errors: list[Problem], warnings: list[Problem]) -> KeyConfig:
    try:
        absent = text is None or (key.may_be_empty and not text.strip())
        parsed = None if absent else parse_document(text or "")
    except InvalidDocument as error:
        parsed = None
        errors.append(Problem("", error.cause, error.remedy))
    conformed = conform(parsed, key.model)
    errors += conformed.errors
    warnings += conformed.warnings
    document = conformed.value

    own = document.get(key.cluster_field, {}) if key.cluster_field else _without(document, key.entries_field)
    cluster = overlay(key.defaults, own)
    entries = tuple(
        _read_entry(
            written, f"{key.entries_field}[{index}]", cluster if key.entries_inherit else {}, warnings
        )
        for index, written in enumerate(document.get(key.entries_field, ()))
    )
    errors += _merged_pair_problems(key, cluster, entries, wrong={error.path for error in errors})
    warnings += _overlaps(entries)
    return KeyConfig(document, cluster, entries)


def _read_entry(written: Object, path: str, inherited: Object, warnings: list[Problem]) -> Entry:
    selector = None
    where = join_path(path, "nodeSelector")
    if "nodeSelector" not in written:
        warnings.append(
            Problem(where, "it is missing, so the entry matches no node", "add one with matchLabels")
        )
    else:
        try:
            selector = parse_selector(written["nodeSelector"])
        except InvalidSelector as error:
            warnings.append(Problem(where, f"{error.cause}, so the entry matches no node", error.remedy))
    if selector and not selector.requirements:
        remedy = "add matchLabels, or move the settings to the cluster's part"
        warnings.append(Problem(where, "it is empty, so the entry matches every node", remedy))
    strategy = overlay(inherited, _without(written, "name", "nodeSelector"))
    return Entry(path, written.get("name", ""), selector, strategy)


def _merged_pair_problems(
    key: ConfigKey, cluster: Object, entries: tuple[Entry, ...], *, wrong: set[str]
) -> list[Problem]:
    """Report a pair where it goes out of order, and not again in each entry that merely inherits it."""
    top = key.cluster_field or ""
    problems = list(pair_problems(key, cluster, top))
    inherited = {problem.cause for problem in problems}
    for entry in entries:
        problems += (p for p in pair_problems(key, entry.strategy, entry.path) if p.cause not in inherited)
    # A field that was dropped for an error of its own would be compared as if it had not been written.
    dropped = {path.rpartition(".")[2] for path in wrong}
    unsure = {pair.lower for pair in key.pairs if {pair.lower, pair.upper} & dropped}
    return [problem for problem in problems if problem.path.rpartition(".")[2] not in unsure]


def _overlaps(entries: tuple[Entry, ...]) -> Iterator[Problem]:
    """Yield entries that overlap by their selectors alone. The manager reports those that do on real nodes."""
    selecting = [(entry, entry.selector, entry.selector.example()) for entry in entries if entry.selector]
    for index, (entry, selector, example) in enumerate(selecting):
        for earlier, earlier_selector, earlier_example in selecting[:index]:
            if earlier_selector.matches(example) or selector.matches(earlier_example):
                yield Problem(
                    join_path(entry.path, "nodeSelector"),
                    f"it overlaps {earlier}, which comes first and wins on nodes that match both",
                    "reorder the entries or narrow a selector, unless that is meant",
                )
                break


def _without(fields: Object, *names: str) -> Object:
    return {name: value for name, value in fields.items() if name not in names}
