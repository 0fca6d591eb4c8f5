import contextlib

import pytest

from tests.fleet.churn import Churn, History
from tests.fleet.meddler import Meddler
from tests.support.proxy import Proxy


@pytest.fixture
def proxy(member):
    with Proxy(member.url) as running:
        yield running


@pytest.fixture
def churn(member):
    with Churn(member) as running:
        yield running


@pytest.fixture
def history(hub):
    with History(hub) as running:
        yield running


@pytest.fixture
def new_meddler(member):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(Meddler(member))
