"""What the webhook refuses, and what it warns about.

An update is refused only for what it brings in. Otherwise an object that was stored while we were away
could not even lose a finalizer.
"""

from dataclasses import dataclass

from cotenant.api.errors import InvalidField, quoted
from cotenant.api.memory_policy import PREFIXES, container_of, is_policy_key, parse_policy
from cotenant.api.objects import Object, annotations_of
from cotenant.policy.admission import containers_of
from cotenant.policy.class_rules import class_errors
from cotenant.policy.config import ConfigCheck, check_config


@dataclass(frozen=True, slots=True)
class Verdict:
    """The object is refused if there is any error."""

    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def describe_pod(pod: Object) -> str:
    metadata = pod.get("metadata") or {}
    return f"Pod {metadata.get('namespace', '')}/{metadata.get('name') or metadata.get('generateName', '')}"


def check_pod(pod: Object, old_pod: Object | None = None) -> Verdict:
    """Check the pod's classes, and the memory policies that are new or changed."""
    before = annotations_of(old_pod or {})
    errors = [str(error) for error in class_errors(pod, old_pod, obj=describe_pod(pod))]
    warnings: list[str] = []
    names = {each.get("name") for each in containers_of(pod)}
    for key, text in annotations_of(pod).items():
        if key.partition("/")[0] not in PREFIXES or before.get(key) == text:
            continue
        if not is_policy_key(key):
            warnings.append(f"annotation {key} has no effect; end its name in /pod or /container.NAME")
            continue
        container = container_of(key)
        subject = describe_pod(pod) + ("" if container is None else f", container {quoted(container)}")
        try:
            policy = parse_policy(key, text, obj=subject)
        except InvalidField as error:
            errors.append(str(error))
            continue
        if policy.ignored_fields:
            warnings.append(
                f"annotation {key}: {quoted(policy.ignored_fields)} is ignored; "
                "the fields are mode, nodes and flags, and a list of nodes needs quotes"
            )
        if container is not None and container not in names:
            warnings.append(f"annotation {key}: the pod has no container {quoted(container)}")
        elif old_pod is not None:
            warnings.append(f"annotation {key}: a running container keeps the policy that it started with")
    return Verdict(tuple(errors), tuple(warnings))


def check_config_map(config_map: Object, old_config_map: Object | None = None) -> Verdict:
    """Check the config. An error that was there before, in a key that is left as it is, only warns."""
    check = read_config_map(config_map)
    errors, lingering = [], []
    for error in check.errors:
        if _stored_as(config_map, error.key) == _stored_as(old_config_map or {}, error.key):
            lingering.append(f"still invalid: {error}")
        else:
            errors.append(str(error))
    return Verdict(tuple(errors), (*lingering, *map(str, check.warnings)))


def _stored_as(config_map: Object, key: str) -> tuple[str | None, bool]:
    """All that a key's errors follow from."""
    return (config_map.get("data") or {}).get(key), key in (config_map.get("binaryData") or ())


def read_config_map(config_map: Object) -> ConfigCheck:
    return check_config(config_map.get("data") or {}, config_map.get("binaryData") or ())
