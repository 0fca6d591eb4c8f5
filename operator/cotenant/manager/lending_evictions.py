"""The nodes that are taking capacity back, and the pods that are about to be evicted from them."""

from collections.abc import Callable, Container

from cotenant.manager.alarms import Alarms

HALT_SECONDS = 60  # By then the usual grace period is over, and the node has reported again.
VICTIM_SECONDS = (
    30  # Longer than an agent's pause, so a budget that keeps refusing moves the floor only once.
)


class TakingBack:
    def __init__(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._halts = Alarms(on_change)
        self._victims = Alarms(self._spare)
        self._node_of_victim: dict[str, str] = {}

    def __contains__(self, node: str) -> bool:
        return node in self._halts

    @property
    def victims(self) -> Container[str]:
        """By namespace/name."""
        return self._node_of_victim.keys()

    def note(self, node: str, victim: str | None = None) -> None:
        self._halts.set(node, HALT_SECONDS)
        if victim:
            self._node_of_victim[victim] = node
            self._victims.set(victim, VICTIM_SECONDS)
        self._on_change(node)

    def close(self) -> None:
        self._halts.cancel_all()
        self._victims.cancel_all()

    def _spare(self, victim: str) -> None:
        self._on_change(self._node_of_victim.pop(victim))
