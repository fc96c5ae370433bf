# What the examples of /v1/openapi.json name. Nothing listens at the mirror.
version: 1
subnets:
  private: {purpose: private, cidr: 192.0.2.0/24}
images:
  fcos: {family: fedora-coreos, stream: stable, mirror: "http://127.0.0.1:9/streams"}
artifacts:
  sample: {url: "http://127.0.0.1:9/sample.tar.gz", sha256: "abababababababababababababababababababababababababababababababab"}
secrets:
  sample: {generate: true}
roles:
  sample:
    butane: |
      variant: fcos
      version: 1.5.0
groups:
  workers: {image: fcos, subnets: [private], roles: [sample]}
hosts:
  node01: {group: workers, macs: ["02:00:00:00:00:01"]}
