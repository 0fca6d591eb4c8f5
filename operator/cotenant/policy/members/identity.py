"""Telling when several members are one cluster, with no right beyond listing its Nodes."""

import hashlib
from collections.abc import Iterable

from cotenant.api.keys import CLUSTER_ID
from cotenant.api.objects import Object, annotations_of
from cotenant.api.parsing.kubeconfig import Access

# Two observers hear of a Node's removal at different moments. They still have the others in common.
SAMPLED_NODES = 3


def fingerprints(access: Access, node_uids: Iterable[str]) -> list[str]:
    """The first is of the way to the member, and each of the others of a Node."""
    way = (access.server, access.authority, access.tls_server_name, without_password(access.proxy_url))
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in (repr(way), *node_uids)]


def without_password(url: str) -> str:
    scheme, separator, rest = url.partition("://")
    return scheme + separator + rest.rpartition("@")[2]


def twins(clusters: Iterable[Object]) -> dict[str, str]:
    """Map each name that repeats a cluster to the one that comes first in `clusters`."""
    ordered = list(clusters)
    first = list(range(len(ordered)))

    def first_of(index: int) -> int:
        while first[index] != index:
            index = first[index]
        return index

    # Clones of one image share what `join` has noted, and clusters behind one gateway share the way to them.
    # So those only tie a member without Nodes to one other.
    seen: dict[str, int] = {}
    for index in sorted(range(len(ordered)), key=lambda index: not reports_nodes(ordered[index])):
        marks, noted = _fingerprints_of(ordered[index]), annotations_of(ordered[index]).get(CLUSTER_ID)
        alike = [seen.setdefault(mark, index) for mark in (*marks[:1], noted) if mark]
        for same in [seen.setdefault(mark, index) for mark in marks[1:]] or [
            each for each in alike if each != index
        ][:1]:
            earlier, later = sorted((first_of(same), first_of(index)))
            first[later] = earlier
    names = [each["metadata"]["name"] for each in ordered]
    return {name: names[first_of(index)] for index, name in enumerate(names) if first_of(index) != index}


def reports_nodes(cluster: Object) -> bool:
    return len(_fingerprints_of(cluster)) > 1


def _fingerprints_of(cluster: Object) -> list[str]:
    return list((cluster.get("status") or {}).get("fingerprints") or ())
