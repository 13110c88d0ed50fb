#!/bin/sh
# Runs a command with the host's certificates, proxy and package indexes.
set -eu
here=$(cd "$(dirname "$0")" && pwd)

# Index addresses may hold passwords. Builders record every build argument in the image's
# history except the predefined proxy ones, so they come in the one that nothing else uses.
while IFS= read -r setting; do
    if [ -n "$setting" ]; then export "${setting?}"; fi
done <<END
${FTP_PROXY:-}
END
unset FTP_PROXY

export SSL_CERT_FILE="$here/ca.pem" PIP_CERT="$here/ca.pem" APT_CONFIG="$here/apt.conf"
echo "Acquire::https::CaInfo \"$SSL_CERT_FILE\"; Acquire::Languages \"none\"; Acquire::Retries \"3\";" >"$APT_CONFIG"
if [ -n "${DEBIAN_MIRROR:-}" ]; then
    echo "deb $DEBIAN_MIRROR $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release) main" >/dev/shm/mirror.list
    echo 'Dir::Etc::SourceList "/dev/shm/mirror.list"; Dir::Etc::SourceParts "-";' >>"$APT_CONFIG"
fi

export DEBIAN_FRONTEND=noninteractive PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
export UV_PYTHON=/opt/venv/bin/python3 UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1 UV_HTTP_TIMEOUT=180
export NO_COLOR=1
exec "$@"
