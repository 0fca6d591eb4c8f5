"""The webhook's certificate, and the order of steps that replaces it with no failed call.

A new certificate is first staged beside the current one, then its authority is published in the
registrations, and only when the API servers have had time to learn of it does it become current.
Each certificate has an authority of its own, whose key is thrown away after one signature. So there is
no authority key to steal, and no rarely used second procedure for the day when an authority expires.
"""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CERTIFICATE = "tls.crt"
KEY = "tls.key"
AUTHORITIES = "ca.crt"
STAGED_CERTIFICATE = "next.crt"
STAGED_KEY = "next.key"

MAX_PEM_CERTIFICATES = 32
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_CLOCK_SKEW = timedelta(hours=1)

SecretData = Mapping[str, bytes]


@dataclass(frozen=True, slots=True)
class Issued:
    """A serving certificate with its key and authority, all in PEM."""

    certificate: bytes
    key: bytes
    authority: bytes


def issue(hosts: Sequence[str], *, now: datetime, lifetime: timedelta) -> Issued:
    """Make a certificate for these DNS names and addresses, under a new authority."""
    authority_key = ec.generate_private_key(ec.SECP256R1())
    key = ec.generate_private_key(ec.SECP256R1())
    authority_name = _name(f"cotenant-webhook-ca-{x509.random_serial_number() % 16**8:08x}")

    def builder(subject: x509.Name, subject_key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        is_authority = subject_key is authority_key
        usage = x509.KeyUsage(
            digital_signature=not is_authority,
            key_cert_sign=is_authority,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(authority_name)
            .public_key(subject_key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - min(_CLOCK_SKEW, lifetime / 10))
            .not_valid_after(now + lifetime)
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(subject_key.public_key()), False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), False
            )
        )

    authority = builder(authority_name, authority_key).sign(authority_key, hashes.SHA256())
    certificate = (
        builder(_name("cotenant-webhook"), key)
        .add_extension(x509.SubjectAlternativeName([_host_name(host) for host in hosts]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return Issued(certificate=_to_pem([certificate]), key=key_pem, authority=_to_pem([authority]))


def read_certificates(pem: bytes) -> list[x509.Certificate]:
    """Return the certificates that can be read, so that one damaged block does not hide the rest."""
    certificates = []
    for block in _PEM.findall(pem)[:MAX_PEM_CERTIFICATES]:
        try:
            certificates.append(x509.load_pem_x509_certificate(block))
        except (ValueError, x509.InvalidVersion):
            continue
    return certificates


def authorities_of(chain: bytes, bundle: bytes) -> list[x509.Certificate]:
    """Return the members of the bundle that signed a certificate of the chain."""
    members = read_certificates(chain)
    return [ca for ca in read_certificates(bundle) if any(_signed_by(member, ca) for member in members)]


def renewal_cause(
    certificate: bytes, key: bytes, bundle: bytes, *, hosts: Sequence[str], now: datetime
) -> str | None:
    """Say why a certificate must be replaced, or return None for one to leave alone."""
    chain = read_certificates(certificate)
    if not chain:
        return "there is no certificate"
    if not _is_key_of(key, chain[0]):
        return "the key does not belong to the certificate"
    if missing := [host for host in hosts if _host_name(host) not in _host_names(chain[0])]:
        return f"the certificate does not name {', '.join(missing)}"
    authorities = authorities_of(certificate, bundle)
    if not authorities:
        return f"{AUTHORITIES} does not hold the certificate's authority"
    if now < chain[0].not_valid_before_utc - _CLOCK_SKEW:
        return "the certificate is not valid yet"
    if now >= min(_renewal_time(chain[0]), max(map(_renewal_time, authorities))):
        return "less than a third of the certificate's life is left"
    return None


def with_staged(data: SecretData, issued: Issued) -> dict[str, bytes]:
    """Return the Secret's data with a certificate staged. What replicas serve does not change."""
    current = authorities_of(data.get(CERTIFICATE, b""), data.get(AUTHORITIES, b""))
    return {
        **data,
        STAGED_CERTIFICATE: issued.certificate,
        STAGED_KEY: issued.key,
        AUTHORITIES: issued.authority + _to_pem(current),
    }


def with_promoted(data: SecretData) -> dict[str, bytes]:
    """Return the Secret's data with the staged certificate as the current one."""
    return {
        **without_staged(data),
        CERTIFICATE: data[STAGED_CERTIFICATE],
        KEY: data[STAGED_KEY],
        AUTHORITIES: _to_pem(authorities_of(data[STAGED_CERTIFICATE], data[AUTHORITIES])),
    }


def without_staged(data: SecretData) -> dict[str, bytes]:
    """Return the Secret's data without a staged certificate."""
    return {name: value for name, value in data.items() if name not in (STAGED_CERTIFICATE, STAGED_KEY)}


def wanted_bundle(published: bytes, needed: bytes, *, retire_others: bool) -> bytes:
    """Return the `caBundle` for one webhook entry: the very same bytes if it needs no change.

    Other authorities stay until they are retired, since a replica may still serve their certificate.
    """
    present, wanted = read_certificates(published), read_certificates(needed)
    if not retire_others:
        wanted = (wanted + [ca for ca in present if ca not in wanted])[:MAX_PEM_CERTIFICATES]
    return published if set(present) == set(wanted) else _to_pem(wanted)


def trusts_another(bundles: Sequence[bytes], chain: bytes, *, now: datetime) -> bool:
    """Tell whether calls may be succeeding with some other certificate, which a hasty change would break."""
    return any(
        now < ca.not_valid_after_utc and ca not in authorities_of(chain, bundle)
        for bundle in bundles
        for ca in read_certificates(bundle)
    )


def _renewal_time(certificate: x509.Certificate) -> datetime:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return end - (end - start) / 3


def _signed_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _is_key_of(key: bytes, certificate: x509.Certificate) -> bool:
    try:
        return serialization.load_pem_private_key(key, None).public_key() == certificate.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return False


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _host_names(certificate: x509.Certificate) -> list[x509.GeneralName]:
    try:
        return list(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    except (x509.ExtensionNotFound, ValueError):
        return []


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _to_pem(certificates: Sequence[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(serialization.Encoding.PEM) for certificate in certificates)
