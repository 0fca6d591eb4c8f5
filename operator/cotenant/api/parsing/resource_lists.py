"""The amounts in a manifest, which no API server has checked yet."""

from collections.abc import Iterator

from cotenant.api.errors import InvalidField, quoted
from cotenant.api.objects import Object
from cotenant.api.parsing.manifests import Manifest
from cotenant.api.quantity import InvalidQuantity, stored_quantity


def check_amounts(manifest: Manifest) -> None:
    """Raise InvalidField for an amount that is no quantity, or is negative. The manifest's shape must be right."""
    for path, resources in _resource_lists(manifest.kind, manifest.object):
        for name, text in (resources or {}).items():
            field = f"{path}[{quoted(name)}]"
            try:
                amount = stored_quantity(text)
            except InvalidQuantity as error:
                raise InvalidField(
                    obj=str(manifest), field=field, cause=str(error), remedy=error.remedy
                ) from None
            if amount < 0:
                cause = f"{quoted(text)} is below 0"
                raise InvalidField(obj=str(manifest), field=field, cause=cause, remedy="write 0 or more")


def _resource_lists(kind: str, obj: Object) -> Iterator[tuple[str, Object | None]]:
    if kind == "Node":
        for part in ("capacity", "allocatable"):
            yield f"status.{part}", (obj.get("status") or {}).get(part)
    elif kind == "RuntimeClass":
        yield "overhead.podFixed", (obj.get("overhead") or {}).get("podFixed")
    elif kind == "Pod":
        spec = obj["spec"]
        yield "spec.overhead", spec.get("overhead")
        for path, holder in _holders("spec", spec, "initContainers", "containers"):
            yield from _requests_and_limits(path, holder)
        status = obj.get("status") or {}
        for path, holder in _holders("status", status, "initContainerStatuses", "containerStatuses"):
            yield from _requests_and_limits(path, holder)
            yield f"{path}.allocatedResources", holder.get("allocatedResources")


def _holders(path: str, whole: Object, *lists: str) -> Iterator[tuple[str, Object]]:
    yield path, whole
    for listed in lists:
        for index, container in enumerate(whole.get(listed) or ()):
            yield f"{path}.{listed}[{index}]", container


def _requests_and_limits(path: str, holder: Object) -> Iterator[tuple[str, Object | None]]:
    for part in ("requests", "limits"):
        yield f"{path}.resources.{part}", (holder.get("resources") or {}).get(part)
