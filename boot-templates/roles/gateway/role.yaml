butane: gateway.bu.j2
preflight: '{% include "preflight.j2" %}'
defaults:
  keepalived_version: "2.4.3"
  gateway_inside: [private]
  gateway_outside: [external]
  gateway_addresses: {}
  gateway_open_ipv6: []
  gateway_router_id: 77
check: sh /etc/gateway/check
# Of two, one takes a change only while the other is well, and an unwell one goes first.
quorum: true
restarts:
  gateway.service: [/etc/gateway, /opt/bin/keepalived]
