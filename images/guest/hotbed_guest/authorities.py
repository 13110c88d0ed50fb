"""Makes a run that has a network trust the host's certificate authorities, as well as those of its image."""

from __future__ import annotations

import contextlib
import os
import re

from . import scratch

_BUNDLE = f"{scratch.ROOT}/.authorities.pem"
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt")
# Clients differ in which of these they read.
_VARIABLES = "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE AWS_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS".split()
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


def trust(hosts_bundle: str) -> None:
    bundles = [hosts_bundle]
    for path in {*_SYSTEM_BUNDLES, *filter(None, map(os.environ.get, _VARIABLES))}:
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            bundles.append(file.read())
    # Each is listed once, because a client parses the whole bundle for every context that it makes.
    certificates = dict.fromkeys(_CERTIFICATE.findall("".join(bundles)))
    with open(_BUNDLE, "x") as file:
        file.writelines(f"{certificate}\n" for certificate in certificates)
    scratch.spare(_BUNDLE)
    os.environ.update(dict.fromkeys(_VARIABLES, _BUNDLE))
