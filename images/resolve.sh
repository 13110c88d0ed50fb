#!/bin/sh
# Runs in a throwaway container. Prints the lock for requirements.in, keeping to requirements.lock where it can.
set -eu
python=$(python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')

# One lock for every processor, but only for Linux and this image's Python.
cat >pyproject.toml <<END
[tool.uv]
environments = ["sys_platform == 'linux' and python_version == '$python'"]
END
sh online.sh /opt/hotbed/bin/uv pip compile requirements.in --output-file requirements.lock \
    --universal --python-version "$python" --generate-hashes --no-header --no-annotate >/dev/null
# uv repeats that restriction on every line.
sed "s/ ; python_full_version < '3\.[0-9]*' and sys_platform == 'linux' \\\\\$/ \\\\/" requirements.lock
echo "# resolved"
