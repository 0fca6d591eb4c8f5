"""The kinds of node that the lab boots."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class Variant(StrEnum):
    # In the order of a whole run: the short sets first, which show a broken install sooner.
    CRUN = "crun"
    STATIC_CPU = "static-cpu"
    V1_SYSTEMD = "v1-systemd"
    V1 = "v1"
    V2 = "v2"

    @property
    def setup(self) -> "Setup":
        return _SETUPS[self]


@dataclass(frozen=True, kw_only=True)
class Setup:
    runs: tuple[str, ...] = ()
    """Only the tests that are marked as varying with one of these. With none, all of them."""
    cgroups: Literal[1, 2] = 2
    driver: Literal["systemd", "cgroupfs"] = "systemd"
    newest_runtime: bool = True
    """Debian testing's containerd and conda-forge's runc, in place of Debian 13's."""
    oci_runtime: Literal["runc", "crun"] = "runc"
    cpu_policy: Literal["none", "static"] = "none"

    @property
    def traits(self) -> set[str]:
        """What a test may ask for, with the mark `needs`."""
        return {
            f"cgroup v{self.cgroups}",
            f"the {self.driver} driver",
            f"containerd {2 if self.newest_runtime else 1}",
            self.oci_runtime,
            f"the {self.cpu_policy} CPU policy",
        }


_SETUPS = {
    Variant.V2: Setup(),
    Variant.V1: Setup(runs=("cgroup v1",), cgroups=1, driver="cgroupfs", newest_runtime=False),
    Variant.V1_SYSTEMD: Setup(runs=("cgroup v1",), cgroups=1),
    # A boot and an install take minutes, so these two share one.
    Variant.STATIC_CPU: Setup(
        runs=("containerd 1", "the static CPU policy"), newest_runtime=False, cpu_policy="static"
    ),
    Variant.CRUN: Setup(runs=("crun",), oci_runtime="crun"),
}
TRAITS = {trait for setup in _SETUPS.values() for trait in setup.traits}
