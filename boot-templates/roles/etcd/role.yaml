butane: etcd.bu.j2
preflight: '{% include "preflight.j2" %}'
quorum: true
defaults:
  etcd_flags: {}
  etcd_snapshot_schedule: hourly
  etcd_snapshots_kept: 24
certificates:
  server:
    ca: etcd
    # Its HTTP gateway is a client of its own gRPC port.
    usages: [server, client]
    certificate: /etc/etcd/pki/server.crt
    key: /etc/etcd/pki/server.key
    ca_certificate: /etc/etcd/pki/ca.crt
    group: etcd-member
  peer:
    ca: etcd
    common_name: etcd-peer
    usages: [server, client]
    certificate: /etc/etcd/pki/peer.crt
    key: /etc/etcd/pki/peer.key
    group: etcd-member
  client:
    ca: etcd
    common_name: "etcd:{{ host.name }}"
    names: []
    usages: [client]
    certificate: /etc/etcd/pki/client.crt
    key: /etc/etcd/pki/client.key
    group: etcd-member
# Not its certificates, which it reads at each handshake, and which all members renew on the same day.
restarts:
  etcd.service: [/opt/bin/etcd, /etc/etcd/flags, /etc/etcd/pki/ca.crt]
  etcd-membership.service: [/etc/etcd/settings.env, /etc/etcd/library]
check:
  command: bash /etc/etcd/check
  seconds: 120
