#!/bin/sh
# Gives a Debian image what every built environment needs: Python, the guest's tools and the run's user.
set -eu
here=$(dirname "$0")

if ! python3 -c 'import ensurepip' 2>/dev/null; then
    # e2fsprogs formats scratch disks; netbase and tzdata serve the socket and zoneinfo modules.
    sh "$here/apt-install.sh" python3 python3-venv ca-certificates e2fsprogs netbase tzdata
fi
python3 -m venv /opt/venv
# e2b-charts uses the environment's own matplotlib and pydantic, where it has them.
/opt/venv/bin/pip install --quiet --require-hashes --no-deps --ignore-requires-python --only-binary :all: \
    --target /opt/hotbed -r "$here/tools.lock"

# Hosted interpreters keep their files in /mnt/data. The guest points the link's target at the run's working folder.
mkdir -p /mnt
[ -e /mnt/data ] || ln -sfn /tmp/.data /mnt/data

# A live session's folders. The root is read-only, so they are links to the scratch disk.
mkdir -p /home /etc/profile.d
[ -e /home/user ] || ln -sfn /tmp/.home /home/user
[ -e /workspace ] || ln -sfn /tmp/.workspace /workspace
cat >/etc/profile.d/hotbed.sh <<'END'
# /etc/profile has just replaced the PATH of a live session's command.
PATH=${HOTBED_PATH:+/opt/hotbed/live:}${HOTBED_PATH:-$PATH}
END
for program in cp du find ls stat tar; do
    install -D "$here/enter-links.sh" "/opt/hotbed/live/$program"
done

# Java and others look their user up here, whatever HOME says. The guest names the same id and folder.
echo 'hotbed:x:61000:61000::/tmp/.home:/bin/sh' >>/etc/passwd
echo 'hotbed:x:61000:' >>/etc/group
