"""The manager's part of a NodeSLO's status, and the words of its Events."""

from collections.abc import Iterable, Mapping

from cotenant.api.conditions import condition, find_condition
from cotenant.api.errors import quoted
from cotenant.api.objects import Object
from cotenant.policy.config.fields import Fields, Path, differing, show_path

SPEC_REFUSED = "SpecRefused"
MAX_LISTED = 8


def listing(items: Iterable[str]) -> str:
    texts = list(items)
    more = f", and {len(texts) - MAX_LISTED} more" if len(texts) > MAX_LISTED else ""
    return ", ".join(texts[:MAX_LISTED]) + more


def refusal_message(refused: Mapping[Path, str]) -> str:
    fields = listing(f"{show_path(('spec', *path))} ({words})" for path, words in sorted(refused.items()))
    return (
        f"The API server does not store {fields}; upgrade the NodeSLO CRD, or mend the policy that refuses it"
    )


def takeover_message(foreign: Mapping[Path, str]) -> str:
    managers = listing(map(quoted, sorted(set(foreign.values()))))
    return (
        f"Fields set by {managers} follow the ConfigMap from now on; list the name in the chart value "
        f"manager.userFieldManagers if its edits should last: {listing(map(show_path, sorted(foreign)))}"
    )


def difference_message(live: Fields, wanted: Fields) -> str:
    def show(value: object) -> str:
        return "unset" if value is None else quoted(value)

    changes = (
        f"{show_path(p)} from {show(live.get(p))} to {show(wanted.get(p))}" for p in differing(live, wanted)
    )
    return f"Cotenant only observes, and would change {listing(changes)}"


def wanted_status(
    overrides: Mapping[Path, str], refusal: tuple[str, str] | None, previous: Object, now: float
) -> Object:
    """`refusal` is a reason and a message. A node with nothing to tell has no status, and costs no write."""
    status: Object = {}
    if overrides:
        status["overrides"] = [
            {"field": show_path(path), "manager": overrides[path]} for path in sorted(overrides)
        ]
        status["overrideCount"] = len(overrides)
    if refusal:
        status["conditions"] = [condition(SPEC_REFUSED, True, *refusal, previous=previous, now=now)]
    return status


def published_status(status: Object) -> Object:
    """Return the part of a status that the manager writes."""
    ours = {name: status[name] for name in ("overrides", "overrideCount") if name in status}
    refused = find_condition(status, SPEC_REFUSED)
    return ours | ({"conditions": [refused]} if refused else {})
