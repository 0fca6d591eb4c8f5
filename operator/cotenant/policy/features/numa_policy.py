"""NUMA memory policies: whether a node can apply one, and whether a process has it."""

from collections.abc import Collection, Iterator, Sequence

from cotenant.api.errors import InvalidField
from cotenant.api.memory_policy import HIGHEST_NODE, Flag, MemoryPolicy, Mode, parse_policy
from cotenant.api.node.explanation import Source
from cotenant.api.node.id_list import format_id_list, parse_id_list
from cotenant.policy.node.facts import PodFacts, RuntimeConnection
from cotenant.policy.node.feature import Feature, File, Node, Owner, Reason, Status, Want

POLICY = File("memoryPolicy", "memoryPolicy", backend=None)


_FIRST_KERNEL = {Mode.MPOL_PREFERRED_MANY: (5, 15), Mode.MPOL_WEIGHTED_INTERLEAVE: (6, 9)}
_FIRST_KERNEL_WITH_BALANCING = {Mode.MPOL_BIND: (5, 12), Mode.MPOL_PREFERRED_MANY: (6, 10)}
_SHOWN_AS = {
    Mode.MPOL_DEFAULT: "default",
    Mode.MPOL_PREFERRED: "prefer",
    Mode.MPOL_BIND: "bind",
    Mode.MPOL_INTERLEAVE: "interleave",
    Mode.MPOL_LOCAL: "local",
    Mode.MPOL_PREFERRED_MANY: "prefer (many)",
    Mode.MPOL_WEIGHTED_INTERLEAVE: "weighted interleave",
}
_FLAG_SHOWN_AS = {
    Flag.MPOL_F_STATIC_NODES: "static",
    Flag.MPOL_F_RELATIVE_NODES: "relative",
    Flag.MPOL_F_NUMA_BALANCING: "balancing",
}


class NumaPolicy(Feature[None]):
    name = POLICY.entry

    def plan_pod(self, settings: None, pod: PodFacts, node: Node) -> Iterator[Want]:
        for container in pod.containers:
            if annotation := container.memory_policy:
                try:
                    wanted = describe(parse_policy(*annotation, obj=pod.key))
                except InvalidField:
                    wanted = "invalid"
                reason = Reason("as set", Source.ANNOTATION, annotation[0])
                yield Want(Owner("container", container.name), POLICY, wanted, reason)

    def status(self, settings: None, pods: Sequence[PodFacts], node: Node) -> Status:
        if any(container.memory_policy for pod in pods for container in pod.containers):
            route = "NRI" if node.runtime.takes_memory_policy else "RuncWrapper"
            problem = why_no_route(node.runtime)
            yield self.name, ("Unsupported", "NoRoute", problem) if problem else ("Enforced", route, None)


NUMA_POLICY = NumaPolicy()


def why_no_route(runtime: RuntimeConnection) -> str | None:
    if runtime.problem or runtime.name is None:
        return "a policy is set through NRI, which is not connected"
    if runtime.wrapper_problem and not runtime.takes_memory_policy:
        return f"{runtime.name} takes no memory policy over NRI; {runtime.wrapper_problem}"
    return None


def obstacle(policy: MemoryPolicy, *, kernel: tuple[int, int], numa_nodes: Collection[int]) -> str | None:
    """Return why set_mempolicy(2) would refuse the policy on this node."""
    needs = [(policy.mode.name, _FIRST_KERNEL.get(policy.mode, (0, 0)))]
    if Flag.MPOL_F_NUMA_BALANCING in policy.flags:
        needs.append((Flag.MPOL_F_NUMA_BALANCING.name, _FIRST_KERNEL_WITH_BALANCING[policy.mode]))
    for name, first in needs:
        if kernel < first:
            return f"{name} needs Linux {first[0]}.{first[1]}, and this node has {kernel[0]}.{kernel[1]}"
    if (
        policy.nodes
        and Flag.MPOL_F_RELATIVE_NODES not in policy.flags
        and set(policy.nodes).isdisjoint(numa_nodes)
    ):
        return f"it names NUMA nodes {policy.node_list}, and this node has memory on {format_id_list(numa_nodes)}"
    return None


def describe(policy: MemoryPolicy) -> str:
    """Spell a policy as numa_maps does."""
    flags = "|".join(_FLAG_SHOWN_AS[flag] for flag in policy.flags)
    return (
        _SHOWN_AS[policy.mode]
        + (f"={flags}" if flags else "")
        + (f":{policy.node_list}" if policy.nodes else "")
    )


def is_in_effect(policy: MemoryPolicy, shown: str) -> bool:
    """Compare with numa_maps, which shows only the usable nodes, and relative ones by their real numbers."""
    mode, _, nodes = shown.partition(":")
    local = policy.mode == Mode.MPOL_PREFERRED and not policy.nodes
    if mode.partition("=")[0] != _SHOWN_AS[Mode.MPOL_LOCAL if local else policy.mode]:
        return False
    try:
        in_use = parse_id_list(nodes, highest=HIGHEST_NODE)
    except ValueError:  # The kernel cuts a long list short.
        return True
    return Flag.MPOL_F_RELATIVE_NODES in policy.flags or set(in_use) <= set(policy.nodes)
