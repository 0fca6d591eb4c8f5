"""Whether a node can apply a valid memory policy, and whether a process has it."""

from collections.abc import Collection

from cotenant.api.id_list import format_id_list, parse_id_list
from cotenant.api.memory_policy import HIGHEST_NODE, Flag, MemoryPolicy, Mode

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
