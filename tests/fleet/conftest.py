import pytest

from tests.support.proxy import Proxy


@pytest.fixture
def proxy(member):
    with Proxy(member.url) as running:
        yield running
