butane: control-plane.bu.j2
preflight: '{% include "preflight.j2" %}'
quorum: true
after: [etcd]
defaults:
  kubernetes_pod_range: 10.244.0.0/16
  kubernetes_service_range: 10.96.0.0/16
  kubernetes_domain: cluster.local
  kubernetes_addons: []
  kubernetes_api_names: []
  kube_apiserver_flags: {}
  kube_controller_manager_flags: {}
  kube_scheduler_flags: {}
shared_keys: [kubernetes-service-accounts]
certificates:
  server:
    ca: kubernetes
    common_name: kube-apiserver
    names:
      - "{{ host.name }} {{ host.fqdn }} {{ host.own_addresses | join(' ') }} localhost 127.0.0.1"
      - kubernetes kubernetes.default kubernetes.default.svc
      - "kubernetes.default.svc.{{ params.kubernetes_domain }}"
      - "{{ params.kubernetes_service_range | nth(1) }}"
      - "{{ params.kubernetes_api_names | join(' ') }}"
    usages: [server]
    certificate: /etc/kubernetes/control-plane/kube-apiserver/server.crt
    key: /etc/kubernetes/control-plane/kube-apiserver/server.key
    ca_certificate: /etc/kubernetes/control-plane/ca.crt
    group: kube-apiserver
  etcd-client:
    ca: etcd
    common_name: "kube-apiserver:{{ host.name }}"
    names: []
    usages: [client]
    certificate: /etc/kubernetes/control-plane/kube-apiserver/etcd-client.crt
    key: /etc/kubernetes/control-plane/kube-apiserver/etcd-client.key
    ca_certificate: /etc/kubernetes/control-plane/etcd-ca.crt
    group: kube-apiserver
  kubelet-client:
    ca: kubernetes
    common_name: kube-apiserver-kubelet-client
    names: []
    usages: [client]
    certificate: /etc/kubernetes/control-plane/kube-apiserver/kubelet-client.crt
    key: /etc/kubernetes/control-plane/kube-apiserver/kubelet-client.key
    group: kube-apiserver
  front-proxy-client:
    ca: kubernetes-front-proxy
    common_name: front-proxy-client
    names: []
    usages: [client]
    certificate: /etc/kubernetes/control-plane/kube-apiserver/front-proxy-client.crt
    key: /etc/kubernetes/control-plane/kube-apiserver/front-proxy-client.key
    ca_certificate: /etc/kubernetes/control-plane/front-proxy-ca.crt
    group: kube-apiserver
  kube-controller-manager:
    ca: kubernetes
    common_name: system:kube-controller-manager
    names: []
    usages: [client]
    certificate: /etc/kubernetes/control-plane/kube-controller-manager/client.crt
    key: /etc/kubernetes/control-plane/kube-controller-manager/client.key
    group: kube-controller-manager
  kube-scheduler:
    ca: kubernetes
    common_name: system:kube-scheduler
    names: []
    usages: [client]
    certificate: /etc/kubernetes/control-plane/kube-scheduler/client.crt
    key: /etc/kubernetes/control-plane/kube-scheduler/client.key
    group: kube-scheduler
  admin:
    ca: kubernetes
    common_name: "lariat-host:{{ host.name }}"
    organization: lariat:admins
    names: []
    usages: [client]
    certificate: /etc/kubernetes/control-plane/admin/client.crt
    key: /etc/kubernetes/control-plane/admin/client.key
  # RBAC cannot restrain this group, so it only makes the bindings that the others need.
  bootstrap:
    ca: kubernetes
    common_name: "lariat-bootstrap:{{ host.name }}"
    organization: system:masters
    names: []
    usages: [client]
    certificate: /etc/kubernetes/control-plane/bootstrap/client.crt
    key: /etc/kubernetes/control-plane/bootstrap/client.key
restarts:
  # Not its certificates, which it reloads, and which all of its hosts renew on the same day.
  kube-apiserver.service:
    - /opt/bin/kube-apiserver
    - /etc/kubernetes/control-plane/kube-apiserver/flags
    - /etc/kubernetes/control-plane/kube-apiserver/service-accounts.key
    - /etc/kubernetes/control-plane/ca.crt
    - /etc/kubernetes/control-plane/etcd-ca.crt
    - /etc/kubernetes/control-plane/front-proxy-ca.crt
  kube-controller-manager.service:
    - /opt/bin/kube-controller-manager
    - /etc/kubernetes/control-plane/kube-controller-manager
    - /etc/kubernetes/control-plane/ca.crt
    - /etc/kubernetes/control-plane/front-proxy-ca.crt
  kube-scheduler.service:
    - /opt/bin/kube-scheduler
    - /etc/kubernetes/control-plane/kube-scheduler
    - /etc/kubernetes/control-plane/ca.crt
    - /etc/kubernetes/control-plane/front-proxy-ca.crt
check:
  command: bash /etc/kubernetes/control-plane/check
  seconds: 180
# A task runs again when its command changes, so each ends with a hash of what it applies.
tasks:
  - name: bindings
    command: |
      {% set text %}{% include "bindings.yaml" %}{% endset %}
      bash /etc/kubernetes/control-plane/apply bootstrap bindings.yaml # {{ text | sha256 }}
  - name: node-labels
    command: |
      {% from "nodes.j2" import nodes %}
      bash /etc/kubernetes/control-plane/apply admin nodes.yaml # {{ nodes() | sha256 }}
    seconds: 600
  - name: add-ons
    command: |
      {% for name in params.kubernetes_addons %}
      bash /etc/kubernetes/control-plane/apply admin addons/{{ name }} # {{ artifacts[name].sha256 }}
      {% else %}
      true
      {% endfor %}
    seconds: 600
login:
  ca: kubernetes
  common_name: "lariat:{{ login.user }}"
  organization: lariat:admins
  text: '{% include "login" %}'
