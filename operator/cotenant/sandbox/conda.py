"""Install conda-forge packages: `python -m cotenant.sandbox.conda PREFIX SPEC...`."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    # Whatever is there was left by an interrupted install.
    shutil.rmtree(prefix, ignore_errors=True)
    downloads = prefix.parent / "downloads"
    with tempfile.TemporaryDirectory() as index:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(index)),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
    shutil.rmtree(downloads, ignore_errors=True)


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # py-rattler's errors share no base class.
        sys.exit(str(error))
