#!/bin/sh
# usage: echo TOKEN | enroll.sh URL
# Adds Lariat's agent to this machine. Nothing is kept unless the server accepts the token.
set -eu
read -r token

fail() {
    echo "error: $1" >&2
    exit 1
}

[ "$(id -u)" = 0 ] || fail "run it as root"
[ -d /run/systemd/system ] || fail "the agent needs systemd"
architecture=$(uname -m)
case $architecture in
x86_64) hash='{{ agents.x86_64 | default("") }}' ;;
aarch64) hash='{{ agents.aarch64 | default("") }}' ;;
*) hash= ;;
esac
[ -n "$hash" ] || fail "the server has no agent for $architecture: put one in its agents/ folder"

# Flatcar's /usr is read-only.
folder=/usr/local/bin
[ -w "$folder" ] || folder=/opt/bin
mkdir -p "$folder"
new=$(mktemp "$folder/.lariat.XXXXXX")
trap 'rm -f "$new"' EXIT
curl -fsS --noproxy '*' --output "$new" "$1/boot/agents/$architecture"
sha256sum "$new" | grep -q "^$hash" || fail "the agent is not the one that was expected: ask for a new command"
chmod 755 "$new"

printf '{"token": "%s", "servers": %s, "ca": %s}' "$token" '{{ servers | tojson }}' '{{ ca | tojson }}' |
    "$new" agent --join

mv -f "$new" "$folder/lariat"
sed "s|/usr/local/bin|$folder|" >/etc/systemd/system/lariat-agent.service <<'UNIT'
{% include "lariat-agent.service" %}
UNIT
if [ -e /sys/fs/selinux/enforce ] && command -v restorecon >/dev/null; then
    restorecon -RF "$folder/lariat" /etc/lariat /var/lib/lariat /etc/systemd/system/lariat-agent.service
fi
systemctl daemon-reload
systemctl enable --quiet lariat-agent.service
systemctl restart --no-block lariat-agent.service
echo "Enrolled. See \`systemctl status lariat-agent\`."
