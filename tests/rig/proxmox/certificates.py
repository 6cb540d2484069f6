import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def _certificate(name, key, issuer, issuer_key, extension):
    now = datetime.datetime.now(datetime.UTC)
    subject, signer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, issuer))
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        signer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    return builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256())


class Certificates:
    """A cluster's CA, without the key usage extension as before 9.1, and a node's certificate."""

    def __init__(self, folder, address="127.0.0.1"):
        ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        ca = _certificate("cluster", ca_key, "cluster", ca_key, x509.BasicConstraints(True, None))
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        node = _certificate("node", key, "cluster", ca_key, names)
        folder.mkdir(parents=True, exist_ok=True)
        self.ca_file = folder / "pve-root-ca.pem"
        self.ca_file.write_bytes(ca.public_bytes(PEM))
        self.fingerprint = node.fingerprint(hashes.SHA256()).hex(":").upper()
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / "node.pem").write_bytes(node.public_bytes(PEM) + private)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(folder / "node.pem")
