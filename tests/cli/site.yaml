version: 1
domain: example.org
subnets:
  private: {purpose: private, cidr: 198.18.11.0/24, dhcp: off}
  public: {purpose: public, cidr: "2001:db8:11::/64"}
images:
  local: {family: fedora-coreos, kernel: ./kernel, initramfs: initramfs.img, rootfs: rootfs.img}
groups:
  rack:
    image: local
    subnets: [private, public]
    params: {room: Zürich, country: no, mode: 0644}
hosts:
  node01:
    group: rack
    macs: [02:00:00:00:00:01]
    disk: {serial: 0012}
  node02:
    group: rack
    macs: ["020000000002"]
    bmc: {url: "ipmi://127.0.0.1:9", username: admin, password: {env: BMC_PASSWORD}}
    installed: true
