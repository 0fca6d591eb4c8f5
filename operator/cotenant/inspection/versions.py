"""Which version each process runs, going by its pods' images."""

from collections import Counter

from cotenant.api.objects import Object, labels_of
from cotenant.inspection.cluster_reader import ClusterReader, Output
from cotenant.kube.resources import PODS
from cotenant.lifecycle.installation import COMPONENT, SELECTOR, WORKLOADS

_DIGEST_DIGITS = 12


class Versions(Output):
    processes: dict[str, dict[str, int]]  # Running pods, by process and then by version.
    mixed: bool


async def read_versions(reader: ClusterReader) -> Versions | None:
    pods = await reader.list(
        PODS,
        _process_and_version,
        without="each process's version",
        namespace=reader.namespace,
        labels=f"{SELECTOR},{COMPONENT} in ({','.join(WORKLOADS)})",
        fields="status.phase=Running",
    )
    if pods is None:
        return None
    counts = Counter(pods.values())
    processes: dict[str, dict[str, int]] = {name: {} for name in WORKLOADS}
    for (process, version), count in sorted(counts.items()):
        processes[process][version] = count
    return Versions(
        processes={name: versions for name, versions in processes.items() if versions},
        mixed=len({version for _, version in counts}) > 1,
    )


def version_of(image: str) -> str:
    """Leave the repository out, since a mirror serves the same version under another name."""
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return f"{tag}@{digest.partition(':')[2][:_DIGEST_DIGITS]}" if digest else tag or "latest"


def _process_and_version(pod: Object) -> tuple[str, str]:
    process, containers = labels_of(pod)[COMPONENT], pod["spec"]["containers"]
    # A mesh may have put its sidecar first.
    ours = next((each for each in containers if each["name"] == process), containers[0])
    return process, version_of(ours["image"])
