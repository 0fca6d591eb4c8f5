"""Builds the images that the guest runs.

Cotenant's is made from the same wheel, constraints and wrapper source as the Dockerfile's, on Debian's
Python. The interpreter and the dependencies are layers of their own, which change rarely and are cached.
"""

import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from cotenant.linux.runc_wrapper import IMAGE_BINARY
from e2e.lab.host import CHECKOUT, GUEST_FILES, cached, compile_static, run
from e2e.lab.machine import SUITE, bootstrap
from e2e.lab.registry import digest, publish

PYTHON_VERSION = "3.13"
SITE = f"usr/local/lib/python{PYTHON_VERSION}/dist-packages"
PATH = "PATH=/usr/local/bin:/usr/bin:/bin"
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
PRODUCT_CONFIG: dict[str, object] = {"Entrypoint": ["cotenant"], "Env": [PATH], "User": "65532:65532"}
BASE_IMAGES = ("pause:lab", "busybox:probe", "dependencies:lab")


def probe() -> Path:
    source = GUEST_FILES / "probe.c"
    return cached("probe", [source], lambda folder: compile_static(source, folder / "probe")) / "probe"


def base_layers() -> list[Path]:
    return [_busybox_layer(), _python() / "layer.tar", _dependency_layer()]


def publish_base_images(store: Path) -> None:
    busybox, *python = base_layers()
    publish(store, "pause:lab", [busybox], {"Entrypoint": ["/bin/probe", "pause"]})
    for tag in ("latest", "probe"):
        publish(store, f"busybox:{tag}", [busybox], {"Cmd": ["sh"], "Env": [PATH]})
    publish(store, "dependencies:lab", python, {})


def publish_product(store: Path, layer: Path) -> str:
    """Return the image's tag. `TAG-next` is the same program as another image, for the upgrade test."""
    tag = digest(layer)[:12]
    kept = shutil.copyfile(layer, store / f"product-{tag}.tar")
    for name in (tag, f"{tag}-next"):
        config = {**PRODUCT_CONFIG, "Labels": {"org.opencontainers.image.version": name}}
        publish(store, f"cotenant:{name}", [*base_layers()[1:], kept], config)
    return tag


def build_product_layer(layer: Path) -> Path:
    with tempfile.TemporaryDirectory(dir=_python() / "root/tmp") as scratch:
        wheels, root = Path(scratch, "wheels"), Path(scratch, "root")
        run(*PIP, "wheel", "--no-deps", "--wheel-dir", wheels, CHECKOUT)
        _install(root, "--no-deps", *wheels.iterdir())
        launcher = root / "usr/local/bin/cotenant"
        launcher.parent.mkdir()
        launcher.write_text("#!/usr/bin/python3\nfrom cotenant.cli.main import main\nmain()\n")
        launcher.chmod(0o755)
        compile_static(root / SITE / "cotenant/linux/runc_wrapper.c", root / IMAGE_BINARY.relative_to("/"))
        _pack(root, layer)
    return layer


def _python() -> Path:
    def build(folder: Path) -> None:
        root = folder / "root"
        bootstrap(root, variant="extract", packages="base-files,python3,busybox-static")
        _compile(root, root / f"usr/lib/python{PYTHON_VERSION}", stripped="/")
        _pack(
            root, folder / "layer.tar", "--exclude=./dev/*", "--exclude=./var/*", "--exclude=./usr/share/doc"
        )

    return cached("python", [SUITE], build)


def _busybox_layer() -> Path:
    def build(folder: Path) -> None:
        root = folder / "root"
        for name in ("bin", "tmp"):
            (root / name).mkdir(parents=True)
        busybox = shutil.copy(_python() / "root/usr/bin/busybox", root / "bin")
        for applet in set(run(busybox, "--list").split()) - {"busybox"}:
            (root / "bin" / applet).symlink_to("busybox")
        shutil.copy(probe(), root / "bin")
        _pack(root, folder / "layer.tar")

    return cached("busybox", [SUITE, probe()], build) / "layer.tar"


def _dependency_layer() -> Path:
    wanted = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    constraints = CHECKOUT / "constraints.txt"

    def build(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=_python() / "root/tmp") as scratch:
            _install(Path(scratch, "root"), "--constraint", constraints, *wanted)
            _pack(Path(scratch, "root"), folder / "layer.tar")

    return cached("dependencies", [SUITE, constraints, *wanted], build) / "layer.tar"


def _install(root: Path, *what: str | Path) -> None:
    """Install for the image's Python, not for ours. `root` must lie inside that Python's root."""
    platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in range(17, 42)]
    target = [f"--python-version={PYTHON_VERSION}", "--platform=manylinux2014_x86_64", *platforms]
    run(*PIP, "install", "--no-compile", "--only-binary=:all:", *target, f"--target={root / SITE}", *what)
    # These name folders of this machine, and would make the same code a new layer each time.
    shutil.rmtree(root / SITE / "bin")
    for name in ("RECORD", "direct_url.json"):
        for path in (root / SITE).glob(f"*.dist-info/{name}"):
            path.unlink()
    shutil.rmtree(root / SITE / "kubernetes/aio", ignore_errors=True)  # As the Dockerfile does.
    python_root = _python() / "root"
    _compile(python_root, root / SITE, stripped=f"/{root.relative_to(python_root)}")


def _compile(python_root: Path, folder: Path, *, stripped: str) -> None:
    options = ("-q", "-f", "--invalidation-mode=unchecked-hash", "-s", stripped, "-p", "/")
    inside = f"/{folder.relative_to(python_root)}"
    run("chroot", python_root, "/usr/bin/python3", "-B", "-m", "compileall", *options, inside)


def _pack(root: Path, layer: Path, *options: str) -> None:
    same_each_time = ("--sort=name", "--mtime=@1", "--owner=0", "--group=0", "--mode=a+rX")
    run("tar", "-C", root, *same_each_time, *options, "-cf", layer, ".")
