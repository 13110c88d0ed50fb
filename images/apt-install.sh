#!/bin/sh
# Installs Debian packages and leaves no lists or archives in the layer.
set -eu
# Slim images have no manual folders, and Java's installer fails without this one.
mkdir -p /usr/share/man/man1
apt-get update --quiet --error-on=any
apt-get install --quiet --yes --no-install-recommends \
    -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io -o APT::Cmd::Pattern-Only=true "$@"
apt-get clean
rm -rf /var/lib/apt/lists/*
