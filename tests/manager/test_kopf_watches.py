import asyncio
import getpass

from cotenant.api.kubeconfig import Access
from cotenant.kube.connection import Connection
from cotenant.manager.kopf_watches import KopfWatches


async def test_the_watches_start_under_a_user_that_has_no_name(monkeypatch):
    def no_name():
        raise OSError("No username set in the environment")

    def on_connection(reader, writer):
        called.set()
        writer.close()

    monkeypatch.setattr(getpass, "getuser", no_name)
    called = asyncio.Event()
    async with await asyncio.start_server(on_connection, "127.0.0.1") as server:
        access = Access(source="test", server=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        watches = KopfWatches(
            Connection(access), "default", on_config=print, on_nodeslo=print, is_known=print
        )
        running = asyncio.create_task(watches.run(on_restart=print))
        try:
            await asyncio.wait_for(called.wait(), 30)
        finally:
            running.cancel()
            await asyncio.wait([running])
