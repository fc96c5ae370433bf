#!/bin/sh
# Runs a PostgreSQL of its own, on a Unix socket, until standard input closes. Prints its folder.
set -eu
for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done
dir=$(mktemp -d)
trap 'pg_ctl -D "$dir/data" -m immediate stop >/dev/null 2>&1; rm -rf "$dir"' EXIT
initdb -D "$dir/data" -U lariat -A trust -E UTF8 --no-locale --no-sync >/dev/null
pg_ctl -D "$dir/data" -l "$dir/log" -w start \
    -o "-k $dir -c listen_addresses= -c fsync=off -c max_connections=1000" >/dev/null
echo "$dir"
cat >/dev/null
