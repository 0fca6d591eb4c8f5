import socket

import pytest

from cotenant.sandbox.children import LOOPBACK, free_port


def test_a_free_port_is_held_for_the_server_that_will_bind_it():
    address = (LOOPBACK, free_port())
    with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
        stranger.bind(address)
    with socket.create_server(address) as server:
        assert server.getsockname() == address
