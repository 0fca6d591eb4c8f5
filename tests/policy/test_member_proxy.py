import pytest

from cotenant.policy.members.proxy import Proxy, choose_proxy

HUBS, OLD, NEW = "http://hubs:3128", "http://old:3128", "http://me:hunter2@new:3128"


@pytest.mark.parametrize(
    ("asked", "stored", "admins", "chosen", "told"),
    [
        pytest.param(None, Proxy(), "", Proxy(), None, id="none anywhere"),
        pytest.param(None, Proxy(), NEW, Proxy(NEW, True), "http://new:3128, with its password", id="copied"),
        pytest.param(None, Proxy(OLD, True), OLD, Proxy(OLD, True), None, id="the same again"),
        pytest.param(
            None, Proxy(OLD, True), NEW, Proxy(NEW, True), "will use", id="a copy follows its source"
        ),
        pytest.param(None, Proxy(OLD, True), "", Proxy(OLD, True), None, id="and outlasts it"),
        pytest.param(None, Proxy(HUBS), NEW, Proxy(HUBS), "keeps its own", id="one set for the hub stays"),
        pytest.param(HUBS, Proxy(OLD), NEW, Proxy(HUBS), None, id="the flag wins"),
        pytest.param("", Proxy(OLD), NEW, Proxy(), None, id="and can remove it"),
    ],
)
def test_choose_proxy(asked, stored, admins, chosen, told):
    proxy, warning = choose_proxy(asked=asked, stored=stored, admins=admins)
    assert proxy == chosen
    assert warning is None if told is None else told in warning and "hunter2" not in warning
