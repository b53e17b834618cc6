"""A round's own certificate authority. Its private key exists only in memory, and only agents are told to trust it."""

import os
import re
import ssl
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_REPLACE_A_CLIENTS_LIST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PEM = serialization.Encoding.PEM
_CERTIFICATE = re.compile(rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]+-----END [A-Z ]+-----")
_VALID_FOR = timedelta(days=90)


class Authority:
    """Signs a certificate for each model host, and writes the files that make an agent trust it."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="outlay-", ignore_cleanup_errors=True)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _named(f"Outlay's meter {os.urandom(4).hex()}")
        signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.certificate = self._sign(self._name, self._key, x509.BasicConstraints(True, 0), signs_certificates)
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._bundles: dict[tuple[str, ...], str] = {}

    def close(self) -> None:
        self._folder.cleanup()

    def environment(self, own: Mapping[str, str]) -> dict[str, str]:
        """The variables that add this authority to what each kind of client trusts. `own` are the caller's."""
        system = ssl.get_default_verify_paths()
        usual = (certifi.where(), system.cafile or system.capath or "", *own.values())
        sources: dict[str, tuple[str, ...]] = dict.fromkeys(_REPLACE_A_CLIENTS_LIST, usual)
        sources["NODE_EXTRA_CA_CERTS"] = ()
        sources |= {name: (file,) for name, file in own.items() if name != "SSL_CERT_DIR"}
        return {name: self._bundle(files) for name, files in sources.items()}

    def server_context(self, host: str) -> ssl.SSLContext:
        if host not in self._contexts:
            key, password = ec.generate_private_key(ec.SECP256R1()), os.urandom(32).hex().encode()
            try:
                name: x509.GeneralName = x509.IPAddress(ip_address(host))
            except ValueError:
                name = x509.DNSName(host)
            serves = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
            certificate = self._sign(_named(host[:64]), key, x509.SubjectAlternativeName([name]), serves)
            # `ssl` loads a key only from a file, so for that moment it is on disk under a password that is not.
            encryption = serialization.BestAvailableEncryption(password)
            file = Path(self._folder.name, "host.pem")
            file.write_bytes(certificate + key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption))
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            try:
                context.load_cert_chain(file, password=password)
            finally:
                file.unlink()
            context.set_alpn_protocols(["http/1.1"])
            self._contexts[host] = context
        return self._contexts[host]

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *critical: x509.ExtensionType) -> bytes:
        since = datetime.now(UTC) - timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), since, since + _VALID_FOR
        )
        for extension in critical:
            builder = builder.add_extension(extension, critical=True)
        for identifier in (  # Python 3.13 and later insist on both
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(identifier, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)

    def _bundle(self, sources: tuple[str, ...]) -> str:
        if sources not in self._bundles:
            file = Path(self._folder.name, f"authorities-{len(self._bundles)}.pem")
            file.write_bytes(b"\n".join([*dict.fromkeys(_certificates_in(sources)), self.certificate]))
            self._bundles[sources] = str(file)
        return self._bundles[sources]


def _named(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _certificates_in(sources: Iterable[str]) -> Iterable[bytes]:
    """Those in each file or folder, and nothing else that it holds, such as a key. OpenSSL skips a missing one too."""
    for source in map(Path, filter(None, sources)):
        with suppress(OSError):
            for file in filter(Path.is_file, source.iterdir() if source.is_dir() else [source]):
                yield from _CERTIFICATE.findall(file.read_bytes())
