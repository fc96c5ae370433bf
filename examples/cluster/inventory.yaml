# Fifteen machines: two gateways, three with etcd and the control plane, and ten workers.
# docs/kubernetes.md says how to use it.
version: 1
domain: cluster.example.org

params:
  kubernetes_version: "1.34.3"
  etcd_version: "3.6.5"
  containerd_version: "2.1.5"
  runc_version: "1.3.3"
  cni_plugins_version: "1.8.0"
  keepalived_version: "2.4.3"
  kubernetes_addons: [flannel-0.27.4]
  hosts_groups: [control]

artifacts:
  etcd-3.6.5:               {file: files/etcd-v3.6.5-linux-amd64.tar.gz, architecture: x86_64}
  kubernetes-server-1.34.3: {file: files/kubernetes-server-linux-amd64.tar.gz, architecture: x86_64}
  kubernetes-node-1.34.3:   {file: files/kubernetes-node-linux-amd64.tar.gz, architecture: x86_64}
  containerd-2.1.5:         {file: files/containerd-2.1.5-linux-amd64.tar.gz, architecture: x86_64}
  runc-1.3.3:               {file: files/runc.amd64, architecture: x86_64}
  cni-plugins-1.8.0:        {file: files/cni-plugins-linux-amd64-v1.8.0.tgz, architecture: x86_64}
  keepalived-2.4.3:         {file: files/keepalived, architecture: x86_64}
  flannel-0.27.4:           {file: files/kube-flannel.yml}

subnets:
  mgmt: {purpose: ipmi, cidr: 10.10.0.0/24}
  private:
    purpose: private
    cidr: 10.11.0.0/24
    gateway: 10.11.0.1                 # the gateways share it, so Lariat's machine has another
    range: 10.11.0.10-10.11.0.199
    dns: [192.0.2.53]
    ntp: [192.0.2.123]
    dhcp: serve
  tenants: {purpose: public, cidr: "2001:db8:11::/64", gateway: "2001:db8:11::1"}
  external:
    purpose: public
    cidr: 198.51.100.0/28
    gateway: 198.51.100.1
    reservations: {198.51.100.2: the gateways' NAT address}
  external6:
    purpose: public
    cidr: "2001:db8:e::/64"
    gateway: "2001:db8:e::1"
    reservations: {"2001:db8:e::2": the gateways' next hop}

images:
  fcos: {family: fedora-coreos, stream: stable}

groups:
  gateways:
    image: fcos
    roles: [base, gateway]
    subnets: [mgmt, private, tenants, external, external6]
    ssh_keys: &keys []                 # put the line from your ~/.ssh/id_ed25519.pub here, in quotes
    network:
      ethernets:
        lan: {nic: 1, subnets: [private, tenants]}
        wan: {nic: 2, subnets: [external, external6]}
      default_route: [external, external6]
    params:
      gateway_inside: [private, tenants]
      gateway_outside: [external, external6]
      gateway_addresses: {external: 198.51.100.2, external6: "2001:db8:e::2"}
  control:
    image: fcos
    # They are nodes too, so that the API servers can reach pods, as webhooks and metrics need.
    roles: [base, etcd, kubernetes-control-plane, kubernetes-node]
    subnets: [mgmt, private, tenants]
    ssh_keys: *keys
  workers:
    image: fcos
    roles: [base, kubernetes-node]
    subnets: [mgmt, private, tenants]
    ssh_keys: *keys
    rollout: {steps: [10%, 5m, 100%], max_down: 2}
    params:
      kubernetes_labels: {topology.kubernetes.io/zone: rack-a}

hosts:
  gw1:      {group: gateways, macs: ["52:54:00:00:01:01", "52:54:00:00:01:02"],
             bmc: &bmc {username: admin, password: {env: BMC_PASSWORD}}}
  gw2:      {group: gateways, macs: ["52:54:00:00:02:01", "52:54:00:00:02:02"], bmc: *bmc}
  cp1:      {group: control, macs: ["52:54:00:00:11:01"], bmc: *bmc}
  cp2:      {group: control, macs: ["52:54:00:00:12:01"], bmc: *bmc}
  cp3:      {group: control, macs: ["52:54:00:00:13:01"], bmc: *bmc}
  node01:   {group: workers, macs: ["52:54:00:00:21:01"], bmc: *bmc}
  node02:   {group: workers, macs: ["52:54:00:00:22:01"], bmc: *bmc}
  node03:   {group: workers, macs: ["52:54:00:00:23:01"], bmc: *bmc}
  node04:   {group: workers, macs: ["52:54:00:00:24:01"], bmc: *bmc}
  node05:   {group: workers, macs: ["52:54:00:00:25:01"], bmc: *bmc}
  node06:   {group: workers, macs: ["52:54:00:00:26:01"], bmc: *bmc}
  node07:   {group: workers, macs: ["52:54:00:00:27:01"], bmc: *bmc}
  node08:   {group: workers, macs: ["52:54:00:00:28:01"], bmc: *bmc}
  node09:   {group: workers, macs: ["52:54:00:00:29:01"], bmc: *bmc}
  node10:   {group: workers, macs: ["52:54:00:00:30:01"], bmc: *bmc}
