import ssl
import subprocess

import pytest

from support.resolvers import program


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The file of a self-signed certificate for 127.0.0.1, and a server's context that uses it."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test"
    command = [program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    return folder / "cert", context
