from datetime import UTC, datetime, timedelta

import pytest

from cotenant.policy import certificates
from cotenant.policy.certificates import issue, read_certificates, renewal_cause, wanted_bundle

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOSTS = ["cotenant-webhook.koordinator-system.svc", "127.0.0.1"]
OLD, NEW = (issue(HOSTS, now=NOW, lifetime=timedelta(days=300)) for _ in range(2))


def cause(certificate=OLD.certificate, key=OLD.key, bundle=OLD.authority, hosts=HOSTS, days=0):
    return renewal_cause(certificate, key, bundle, hosts=hosts, now=NOW + timedelta(days=days))


def test_a_good_certificate_is_left_alone_for_two_thirds_of_its_life():
    assert cause(days=199) is None
    assert cause(hosts=HOSTS[:1], bundle=NEW.authority + OLD.authority) is None


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"days": 201}, "less than a third"),
        ({"days": 400}, "less than a third"),
        ({"days": -1}, "not valid yet"),
        ({"certificate": b""}, "no certificate"),
        ({"certificate": OLD.certificate.replace(b"MII", b"AAA", 1)}, "no certificate"),
        ({"key": NEW.key}, "key does not belong"),
        ({"key": b"\xff"}, "key does not belong"),
        ({"bundle": NEW.authority}, "does not hold the certificate's authority"),
        ({"hosts": [*HOSTS, "::1"]}, "does not name ::1"),
    ],
)
def test_anything_else_is_renewed(change, said):
    assert said in cause(**change)


def test_staging_trusts_both_and_promotion_leaves_only_the_new():
    data = {"tls.crt": OLD.certificate, "tls.key": OLD.key, "ca.crt": OLD.authority, "other": b"kept"}
    staged = certificates.with_staged(data, NEW)
    assert (staged["tls.crt"], staged["ca.crt"]) == (OLD.certificate, NEW.authority + OLD.authority)
    assert certificates.with_promoted(staged) == {
        "tls.crt": NEW.certificate,
        "tls.key": NEW.key,
        "ca.crt": NEW.authority,
        "other": b"kept",
    }


def test_a_bundle_gains_at_once_and_loses_only_on_retirement():
    both = wanted_bundle(OLD.authority, NEW.authority, retire_others=False)
    assert read_certificates(both) == read_certificates(NEW.authority + OLD.authority)
    assert wanted_bundle(both, NEW.authority, retire_others=True) == NEW.authority


def test_a_bundle_that_differs_only_in_order_or_spacing_is_not_rewritten():
    published = OLD.authority + b"\n# note\n" + NEW.authority
    assert wanted_bundle(published, NEW.authority + OLD.authority, retire_others=True) == published
