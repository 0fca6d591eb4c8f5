"""Telling when several members are one cluster, with no right beyond listing its Nodes."""

import hashlib
from collections.abc import Iterable

from cotenant.api.keys import CLUSTER_ID
from cotenant.api.kubeconfig import Access
from cotenant.api.objects import Object, annotations_of

# Two observers hear of a Node's removal at different moments. They still have the others in common.
SAMPLED_NODES = 3


def fingerprints(access: Access, node_uids: Iterable[str]) -> list[str]:
    """Members that share one of these are the same cluster."""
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

    # Clones of one machine image share what `join` has noted. So it counts only where no Node can tell.
    undecided = {annotations_of(each).get(CLUSTER_ID) for each in ordered if len(_fingerprints_of(each)) < 2}
    seen: dict[str, int] = {}
    for index, cluster in enumerate(ordered):
        noted = annotations_of(cluster).get(CLUSTER_ID)
        for mark in (*_fingerprints_of(cluster), *([noted] if noted and noted in undecided else ())):
            earlier, later = sorted((first_of(seen.setdefault(mark, index)), first_of(index)))
            first[later] = earlier
    names = [each["metadata"]["name"] for each in ordered]
    return {name: names[first_of(index)] for index, name in enumerate(names) if first_of(index) != index}


def _fingerprints_of(cluster: Object) -> list[str]:
    return list((cluster.get("status") or {}).get("fingerprints") or ())
