#!/bin/sh
# Gives a Debian image what every built environment needs: Python, uv, cloudpickle and the run's user.
set -eu
here=$(dirname "$0")

if ! python3 -c 'import ensurepip' 2>/dev/null; then
    # e2fsprogs formats scratch disks; netbase and tzdata serve the socket and zoneinfo modules.
    sh "$here/apt-install.sh" python3 python3-venv ca-certificates e2fsprogs netbase tzdata
fi
python3 -m venv /opt/venv
/opt/venv/bin/pip install --quiet --require-hashes --only-binary :all: --target /opt/hotbed -r "$here/tools.lock"

# Hosted interpreters keep their files in /mnt/data. The guest points the link's target at the run's working folder.
mkdir -p /mnt
[ -e /mnt/data ] || ln -sfn /tmp/.data /mnt/data

# Java and others look their user up here, whatever HOME says. The guest names the same id and folder.
echo 'hotbed:x:61000:61000::/tmp/.home:/bin/sh' >>/etc/passwd
echo 'hotbed:x:61000:' >>/etc/group
