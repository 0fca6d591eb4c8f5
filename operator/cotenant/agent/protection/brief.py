"""What the event loop hands to a round of protection."""

from collections.abc import Collection
from dataclasses import dataclass

from cotenant.agent.inventory import Pod
from cotenant.policy.node.plan import Context
from cotenant.policy.protection.report import Collecting


@dataclass(frozen=True, slots=True, kw_only=True)
class Brief:
    pods: tuple[Pod, ...]
    context: Context
    acting: bool
    complete: bool
    """Until the API server has been heard, it is unknown whose use is whose, so CPU limits are only held."""
    collecting: Collecting
    report_due: bool = False
    short_request_ids: Collection[str] = ()
