"""What the agent is measured against: `read LIST SECONDS`, or `plugin SOCKET`."""

import asyncio
import os
import sys
import time
from pathlib import Path

from cotenant.nri.model import Adjustment
from cotenant.nri.plugin import Plugin


def read_for_ever(paths: list[str], seconds: int) -> None:
    """Read all of `paths` every `seconds`, an equal part each second, and do nothing with them."""
    size = -(-len(paths) // seconds)
    while True:
        for start in range(0, len(paths), size):
            began = time.monotonic()
            for path in paths[start : start + size]:
                try:
                    descriptor = os.open(path, os.O_RDONLY)
                except OSError:
                    continue
                os.read(descriptor, 8192)
                os.close(descriptor)
            time.sleep(max(began + 1 - time.monotonic(), 0))


class DoNothing:
    def keeps(self, key: str) -> bool:
        return False

    def create(self, *_: object) -> Adjustment:
        return Adjustment()

    async def notify(self, *_: object) -> None:
        pass

    def synchronize(self, *_: object) -> None:
        pass

    answered = disconnected = synchronize


if __name__ == "__main__":
    if sys.argv[1] == "read":
        read_for_ever(Path(sys.argv[2]).read_text().splitlines()[:-1], int(sys.argv[3]))
    else:
        asyncio.run(Plugin(Path(sys.argv[2]), DoNothing()).run())
