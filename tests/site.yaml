# The lab's network, as Lariat is told about it. The server holds the first address of each subnet.
version: 1
domain: lab.example.org
subnets:
  mgmt:
    purpose: ipmi
    cidr: 10.10.0.0/24
  private:
    purpose: private
    cidr: 10.11.0.0/24
    gateway: 10.11.0.1
    range: 10.11.0.10-10.11.0.199
    dhcp: serve
  tenants:
    purpose: public
    cidr: "2001:db8:11::/64"
    gateway: "2001:db8:11::1"
