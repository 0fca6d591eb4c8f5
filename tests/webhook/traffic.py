"""A stand-in for the webhook's Service, and a stream of pods through it."""

import contextlib
import itertools
import select
import socket
import socketserver
import ssl
import threading

from tests.support.cluster import Cluster
from tests.support.waiting import eventually
from tests.webhook.pods import THEIRS, batch_pod

LOOPBACK = "127.0.0.1"


class Balancer(socketserver.ThreadingTCPServer):
    """Hands each new connection to the next of `ports`, as kube-proxy does. Open ones stay where they are."""

    daemon_threads = True

    def __init__(self, ports):
        super().__init__((LOOPBACK, 0), None)
        self.port = self.server_address[1]
        self.ports = list(ports)
        self._turns = itertools.count()
        self._callers = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def finish_request(self, caller, _address):
        ports = self.ports
        address = (LOOPBACK, ports[next(self._turns) % len(ports)])
        self._callers.add(caller)
        with contextlib.suppress(OSError), socket.create_connection(address) as replica:
            other = {caller: replica, replica: caller}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                other[end].sendall(data)
        self._callers.discard(caller)

    def hang_up(self):
        """End the idle connections, and wait until the caller knows, so that its next call shakes hands."""
        for caller in list(self._callers):
            with contextlib.suppress(OSError):
                caller.shutdown(socket.SHUT_WR)
        eventually(lambda: not self._callers, interval=0.005)


class PodStream:
    """Creates Batch pods one after another. The webhook fails open, so a failed call shows as no annotation."""

    def __init__(self, cluster, *, between=lambda: None):
        self._cluster, self._between = Cluster(cluster.plane), between
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self.created, self.failures = 0, []

    def __enter__(self):
        self._thread.start()
        self.let_pass(4)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        assert self.failures == []

    def let_pass(self, count):
        goal = self.created + count
        eventually(lambda: self.created >= goal or self.failures)

    def _run(self):
        try:
            while not self._stop.wait(0.03):
                # A dry run takes the same way through admission, and leaves nothing to clean up.
                stored = self._cluster.create(batch_pod(), dryRun="All")
                if THEIRS not in stored["metadata"].get("annotations", {}):
                    self.failures.append(f"pod {self.created} was admitted without the webhook")
                self.created += 1
                self._between()
        except Exception as error:
            self.failures.append(error)


def served_certificate(port):
    return ssl.get_server_certificate((LOOPBACK, port), timeout=30).encode()
