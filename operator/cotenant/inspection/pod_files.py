"""The annotations that the objects in a user's files would give to pods."""

from collections.abc import Iterator
from typing import Any

from cotenant.api.parsing.manifests import Manifest

_TEMPLATE = ("spec", "template", "metadata", "annotations")
_PLACES: dict[str, list[tuple[str, ...]]] = {
    "Pod": [("metadata", "annotations")],
    "PodTemplate": [_TEMPLATE[1:]],
    "CronJob": [("spec", "jobTemplate", *_TEMPLATE)],
    "ClusterColocationProfile": [("spec", "annotations"), ("spec", "patch", "metadata", "annotations")],
    **{
        kind: [_TEMPLATE]
        for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job")
    },
}


def shapes_pods(manifest: Manifest) -> bool:
    return manifest.kind in _PLACES


def pod_annotations(manifest: Manifest) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each place's path and annotations. What has the wrong type is for the API server to refuse."""
    for place in _PLACES.get(manifest.kind, ()):
        found: Any = manifest.object
        for name in place:
            found = found.get(name) if isinstance(found, dict) else None
        if isinstance(found, dict):
            yield ".".join(place), {key: text for key, text in found.items() if isinstance(text, str)}
