"""The one place that makes a TLS client's context, so that every connection trusts alike."""

import ssl
from pathlib import Path

from exfilwatch.sensor.errors import InputError


def client_context(
    table: str, ca_file: Path | None, certificate: Path | None = None, key: Path | None = None
) -> ssl.SSLContext:
    """Checks the server's chain and name, against `ca_file` or else the system's authorities.

    `table` names the settings in errors. The key may be in the certificate's file.
    """
    # From Python 3.13, `ssl.create_default_context` refuses an authority with no keyUsage, which is what
    # `openssl req -x509` makes. This context is the same on every version.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # `ca_file` may hold an intermediate alone
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
        else:
            context.load_default_certs()
    except ssl.SSLError:
        raise InputError(f"setting {table}.ca_file: {ca_file}: holds no certificate in PEM") from None
    except OSError as error:
        raise InputError(f"setting {table}.ca_file: {ca_file}: {error.strerror}") from None
    if certificate:
        _load_identity(context, table, certificate, key)
    return context


def _load_identity(context: ssl.SSLContext, table: str, certificate: Path, key: Path | None) -> None:
    place = f"settings {table}.certificate and key: {certificate}, {key or 'no separate key'}"
    try:
        context.load_cert_chain(certificate, key, password="")  # or OpenSSL would ask at the terminal
    except ssl.SSLError:
        raise InputError(f"{place}: give a certificate and its own key, in PEM with no passphrase") from None
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from None
