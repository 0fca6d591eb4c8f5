import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.errors import InvalidField
from cotenant.api.proxy_environment import proxy_from_environment

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.example.com", "", False),
        ("api.example.com", "*", True),
        ("api.example.com", "other.org, EXAMPLE.com", True),
        ("example.com", "example.com", True),
        ("badexample.com", "example.com", False),
        ("example.com", ".example.com", False),
        ("api.example.com", ".example.com", True),
        ("api.example.com", "*.example.com", True),
        ("api.example.com", "example.com:443", True),
        ("api.example.com:6443", "example.com:443", False),
        ("api.example.com.", ",,", False),
        ("10.96.0.1", "10.96.0.0/12", True),
        ("10.112.0.1", "10.96.0.0/12,bad/range,fd00::/8", False),
        ("10.96.0.1:6443", "10.96.0.1:6443", True),
        ("10.96.0.1", "0.1", False),
        ("[fd00::1]", "fd00:0::1", True),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("[fd00::1]", "[fd00::1]:6443", False),
        ("[fd00::1]", "fd00::/8", True),
        ("localhost:6443", "", True),
        ("127.0.0.2", "", True),
        ("[::1]", "", True),
    ],
)
def test_no_proxy_and_loopback_are_reached_directly(host, no_proxy, direct):
    chosen = proxy_from_environment(f"https://{host}", {"HTTPS_PROXY": PROXY, "no_proxy": no_proxy})
    assert chosen == ("" if direct else PROXY)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"https_proxy": PROXY}, PROXY),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "http://loses"}, PROXY),
        ({"HTTPS_PROXY": "proxy.example:3128"}, PROXY),
        ({"HTTPS_PROXY": "http://CORP%5Cme:p%3A@proxy"}, "http://CORP%5Cme:p%3A@proxy"),
        ({"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, ""),
    ],
)
def test_which_variable_counts(environment, expected):
    assert proxy_from_environment("https://api.example.com", environment) == expected


@pytest.mark.parametrize(
    "proxy",
    [
        "socks5://me:s3cret@proxy:1080",
        "http://me:s3cret@proxy:port",
        r"http://CORP\me:s3cret@proxy",
        "http://me%3Ax:s3cret@proxy",
        "http://me:s3cret%E2%82%AC@proxy",
    ],
)
def test_a_proxy_that_cannot_be_used_is_named_and_never_passed_by(proxy):
    with pytest.raises(InvalidField, match=r"HTTPS_PROXY: .* add api\.example\.com to NO_PROXY") as caught:
        proxy_from_environment("https://api.example.com", {"HTTPS_PROXY": proxy})
    assert "s3cret" not in str(caught.value)


@given(st.ip_addresses(v=4), st.integers(0, 32), st.text())
def test_a_range_exempts_its_addresses_whatever_stands_beside_it(address, bits, noise):
    no_proxy = f"{noise},{ipaddress.ip_network((address, bits), strict=False)}"
    assert proxy_from_environment(f"https://{address}", {"HTTPS_PROXY": PROXY, "NO_PROXY": no_proxy}) == ""
