"""A read-only image registry, from which the guest pulls every image whatever its name says."""

import hashlib
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from e2e.lab.network import HOST_ADDRESS

PORT = 5000
MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"


def publish(store: Path, reference: str, layers: Sequence[Path], config: dict[str, object]) -> None:
    """Offer uncompressed tar files as the image `reference`, which is NAME:TAG."""
    store.mkdir(exist_ok=True)
    described = [_add(store, layer, "application/vnd.oci.image.layer.v1.tar") for layer in layers]
    rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in described]}
    image = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
    (store / f"{reference}.config").write_text(json.dumps(image))
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": _add(store, store / f"{reference}.config", "application/vnd.oci.image.config.v1+json"),
        "layers": described,
    }
    (store / reference).write_text(json.dumps(manifest))
    _add(store, store / reference, MANIFEST_TYPE)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _add(store: Path, path: Path, media_type: str) -> dict[str, object]:
    name = f"sha256:{digest(path)}"
    (store / name).unlink(missing_ok=True)
    (store / name).symlink_to(path)
    return {"mediaType": media_type, "digest": name, "size": path.stat().st_size}


@contextmanager
def serving(store: Path) -> Iterator[None]:
    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path: str) -> str:
            """Map /v2/.../NAME/manifests/TAG and /v2/.../NAME/KIND/DIGEST to a file."""
            name, _, reference = ["", "", *path.partition("?")[0].split("/")][-3:]
            return str(store / (reference if reference.startswith("sha256:") else f"{name}:{reference}"))

        def guess_type(self, path: object) -> str:
            return MANIFEST_TYPE if "/manifests/" in self.path else "application/octet-stream"

        def log_message(self, format: str, *args: object) -> None:
            """The guest's journal has every pull, and why one failed."""

    with ThreadingHTTPServer((HOST_ADDRESS, PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
