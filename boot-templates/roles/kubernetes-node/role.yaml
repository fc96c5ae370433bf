butane: node.bu.j2
preflight: '{% include "preflight.j2" %}'
after: [kubernetes-control-plane]
defaults:
  kubernetes_pod_range: 10.244.0.0/16
  kubernetes_service_range: 10.96.0.0/16
  kubernetes_domain: cluster.local
  cni_plugins: [bridge, host-local, loopback, portmap]
  kubelet_config: {}
  kube_proxy_config: {}
certificates:
  kubelet:
    ca: kubernetes
    common_name: "system:node:{{ host.name }}"
    organization: system:nodes
    names: []
    usages: [client]
    certificate: /etc/kubernetes/node/kubelet/client.crt
    key: /etc/kubernetes/node/kubelet/client.key
    ca_certificate: /etc/kubernetes/node/ca.crt
  kubelet-server:
    ca: kubernetes
    usages: [server]
    certificate: /etc/kubernetes/node/kubelet/server.crt
    key: /etc/kubernetes/node/kubelet/server.key
  kube-proxy:
    ca: kubernetes
    common_name: system:kube-proxy
    names: []
    usages: [client]
    certificate: /etc/kubernetes/node/kube-proxy/client.crt
    key: /etc/kubernetes/node/kube-proxy/client.key
restarts:
  kubelet.service: [/etc/kubernetes/node/kubelet, /etc/kubernetes/node/ca.crt]
  kube-proxy.service: [/etc/kubernetes/node/kube-proxy, /etc/kubernetes/node/ca.crt]
check:
  command: bash /etc/kubernetes/node/check
  seconds: 180
tasks:
  - name: drain
    when: before_down
    command: bash /etc/kubernetes/node/drain
    undo: bash /etc/kubernetes/node/uncordon
    # A kubelet may take a patch release under running pods, but not a new minor version.
    on_change: '{{ (params.kubelet_version | default(params.kubernetes_version) | version)[:2] | join(".") }}'
    seconds: 300
