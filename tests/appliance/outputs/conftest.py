import ssl
import subprocess
from contextlib import closing

import pytest

from exfilwatch.appliance.store.database import Database
from support.resolvers import program


@pytest.fixture
def database(tmp_path):
    with closing(Database.create(tmp_path)) as database:
        yield database


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    """A folder of NAME.pem and NAME.key for 127.0.0.1: `ca` signed `server` and `client`, but not `stranger`.

    The authority is as a bare `openssl req -x509` makes it, with no keyUsage.
    """
    folder = tmp_path_factory.mktemp("tls")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    for name, more in {"ca": "", "stranger": "", "server": signed, "client": signed}.items():
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        request = f"req -x509 {key} -out {name}.pem -subj /CN={name} {more}"
        subprocess.run([program("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def server_tls(pki):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki / "server.pem", pki / "server.key")
    return context
