"""A kind cluster of one node, set up as the lab's guest is."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cotenant.sandbox.errors import SandboxError
from cotenant.sandbox.tools import cache_dir
from e2e.lab.host import CHECKOUT, GUEST_FILES, compile_static, run, say

CLUSTER = "cotenant-e2e"
NODE = f"{CLUSTER}-control-plane"
TAG = "e2e"


@contextmanager
def running_kind() -> Iterator[tuple[Path, str]]:
    """Yield the folder with the kubeconfig and the logs, and the image's tag."""
    if missing := [name for name in ("docker", "kind", "cc") if not shutil.which(name)]:
        raise SandboxError(f"the tests on kind need {' and '.join(missing)} in PATH")
    directory = cache_dir() / "kind"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    probe = compile_static(GUEST_FILES / "probe.c", directory / "probe")
    images = _build_images(probe)

    say(f"Creating the kind cluster {CLUSTER}; logs are in {directory}")
    cluster = ("--name", CLUSTER, "--kubeconfig", directory / "kubeconfig")
    run("kind", "create", "cluster", *cluster, "--config", CHECKOUT / "e2e/kind.yaml", "--wait", "5m")
    try:
        run("kind", "load", "docker-image", "--name", CLUSTER, *images)
        for program in (probe, GUEST_FILES / "root/usr/local/bin/recording-runc"):
            run("docker", "cp", program, f"{NODE}:/usr/local/bin/")
        yield directory, TAG
    finally:
        run("kind", "delete", "cluster", *cluster)


def _build_images(probe: Path) -> list[str]:
    say("Building the images")
    product = [f"cotenant:{TAG}", f"cotenant:{TAG}-next"]
    run("docker", "build", *(f"--tag={name}" for name in product), CHECKOUT)
    with tempfile.TemporaryDirectory() as context:
        shutil.copy(probe, context)
        Path(context, "Dockerfile").write_text("FROM busybox\nCOPY probe /bin/\n")
        run("docker", "build", "--tag=busybox:probe", context)
    return [*product, "busybox:probe"]
