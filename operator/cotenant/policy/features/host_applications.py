"""Programs that run on the node outside any pod, and whose use is measured apart."""

import posixpath
from collections.abc import Sequence

from cotenant.api.models.nodeslo_status import Verdict
from cotenant.api.node import cgroup_files as files
from cotenant.api.objects import Object
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.feature import Feature, Node, Status, some_names
from cotenant.policy.node.sample import Application
from cotenant.policy.qos import QoS

MAX_APPLICATIONS = 256

_TIER_OF_BASE = {
    "Kubepods": files.KUBEPODS,
    "KubepodsBurstable": files.BURSTABLE,
    "KubepodsBesteffort": files.BESTEFFORT,
}
_FOLDER_OF_QOS = {
    **dict.fromkeys((QoS.LSE, QoS.LSR, QoS.LS), "host-latency-sensitive"),
    QoS.BE: "host-best-effort",
}


class HostApplications(Feature[tuple[Application, ...]]):
    name = "hostApplications"

    def settings(self, spec: Object) -> tuple[Application, ...]:
        named = {each["name"]: each for each in spec.get("hostApplications", ()) if each.get("name")}
        return tuple(map(_application, list(named.values())[:MAX_APPLICATIONS]))

    def status(self, settings: tuple[Application, ...], pods: Sequence[PodFacts], node: Node) -> Status:
        if settings:
            yield self.name, ("Enforced", "Measured", None)


HOST_APPLICATIONS = HostApplications()


def not_found(applications: Sequence[str]) -> Verdict:
    return (
        "Unsupported",
        "CgroupNotFound",
        f"The use of {some_names(applications)} counts as the system's; check its cgroupPath.",
    )


def _application(spec: Object) -> Application:
    place = spec.get("cgroupPath")
    if place is None:
        parts = [_FOLDER_OF_QOS.get(spec.get("qos", ""), ""), spec["name"]]
    else:
        parts = [place.get("parentDir", ""), place.get("relativePath", "")]
    path = posixpath.normpath("/".join(parts).strip("/"))
    return Application(
        name=spec["name"],
        priority=spec.get("priority"),
        qos=spec.get("qos"),
        tier=_TIER_OF_BASE.get((place or {}).get("base", "")),
        path=None if path.partition("/")[0] in (".", "..") or not path.isprintable() else path,
    )
