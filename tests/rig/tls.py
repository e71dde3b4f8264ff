"""A throwaway certificate authority, with a certificate for a loopback server and one for a client."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rig.tools import run


@dataclass(frozen=True)
class Certificates:
    """Paths of PEM files. The keys are PKCS #8."""

    ca: Path
    server: Path
    server_key: Path
    client: Path
    client_key: Path

    @classmethod
    def create(cls, folder: Path, server_names: str = "DNS:localhost,IP:127.0.0.1") -> Self:
        folder.mkdir(parents=True, exist_ok=True)
        # The system's openssl.cnf would add extensions of its own.
        (folder / "openssl.cnf").write_text("[req]\ndistinguished_name = dn\n[dn]\n")
        _issue(folder, "ca", "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")
        _issue(folder, "server", "extendedKeyUsage=serverAuth", f"subjectAltName={server_names}")
        _issue(folder, "client", "extendedKeyUsage=clientAuth")
        names = ("ca.pem", "server.pem", "server.key", "client.pem", "client.key")
        return cls(*(folder / name for name in names))

    def client_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        # The rig must also reach a server whose certificate has the wrong name on purpose.
        context.check_hostname = False
        context.load_cert_chain(self.client, self.client_key)
        return context


def _issue(folder: Path, name: str, *extensions: str) -> None:
    command = ["openssl", "req", "-config", "openssl.cnf", "-x509", "-days", "7", "-subj", f"/CN=rig {name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    if name != "ca":
        command += ["-CA", "ca.pem", "-CAkey", "ca.key"]
    for extension in extensions:
        command += ["-addext", extension]
    run(*command, cwd=folder)
