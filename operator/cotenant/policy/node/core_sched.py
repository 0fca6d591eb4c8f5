"""Which core-scheduling group a pod belongs to, and which tiers are idle."""

from cotenant.api import cgroup_files as files
from cotenant.api import keys
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.settings import Settings, settings_class
from cotenant.policy.qos import QoS, declared_qos, effective_qos

EXPELLER_SUFFIX = "-expeller"


def class_of(pod: PodFacts, settings: Settings) -> QoS:
    """An unlabelled Guaranteed pod falls back on lsClass, unlike in memory QoS."""
    qos = settings_class(effective_qos(pod.labels, pod.kube_class))
    if qos == QoS.LSR and declared_qos(pod.labels) is None and qos not in settings.core_sched:
        return QoS.LS
    return qos


def group_of(pod: PodFacts, settings: Settings) -> str | None:
    """Return the pod's group id, of which the empty one is as good as any, or None for no cookie."""
    cpu = settings.core_sched.get(class_of(pod, settings))
    policy = pod.labels.get(keys.CORE_SCHED_POLICY)
    if cpu is None or policy == "none":
        return None
    group = pod.uid if policy == "exclusive" else pod.labels.get(keys.CORE_SCHED_GROUP_ID, "")
    return group + EXPELLER_SUFFIX if cpu.core_expeller else group


def idle_tiers(settings: Settings) -> list[str]:
    """Never kubepods: that would put every pod behind all else on the node."""
    tiers = {QoS.LS: files.BURSTABLE, QoS.BE: files.BESTEFFORT}
    return [
        tier
        for qos, tier in tiers.items()
        if qos in settings.core_sched and settings.core_sched[qos].sched_idle
    ]
