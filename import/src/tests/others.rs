//! Foreman, dhcpd and dnsmasq.

use lariat_model::{import::Format, text};
use serde_json::json;

use super::{listing, machines, refused, says};
use crate::read;

pub(super) const DHCPD: &str = r#"# name, mac, ip
option domain-name "example.org"; include "/etc/dhcp/more.conf";
subnet 10.0.0.0 netmask 255.255.255.0 {
  group {
    host n1-eth0 {
      hardware ethernet 52:54:0:0:0:1;   # on board
      fixed-address 10.0.0.1, 10.1.0.1;
      option host-name "n1";
      if exists user-class { filename "a;b}#c"; } else { filename "undionly.kpxe"; }
    }
    HOST "n2.example.org"{Hardware Ethernet 52:54:00:00:00:02;fixed-address6 2001:db8::2;}
    # host gone { hardware ethernet 52:54:00:00:00:09; }
  }
}
host n1-ipmi { hardware ethernet 52:54:00:00:01:01; fixed-address 10.9.0.1; }
host printer { option dhcp-client-identifier "p"; }
"#;

pub(super) const DNSMASQ: &str = "# name, mac, ip
dhcp-range=10.0.0.100,10.0.0.200,12h
dhcp-host=52:54:00:00:00:01,52:54:00:00:00:11,set:pxe,10.0.0.1,n1,infinite # bonded
dhcp-host = n2, [2001:db8::2], 01-52:54:00:00:00:02, id:*, 45m
dhcp-host=52:54:00:00:00:12,n2,10.1.0.2
#dhcp-host=52:54:00:00:00:09,gone
dhcp-host=52:54:00:*:*:*,set:virtual
dhcp-host=52:54:00:00:00:08,ignore
dhcp-host=laptop,10.0.0.50
";

#[test]
fn foremans_hosts_are_installed_unless_they_wait_for_their_first_build() {
    let at = "2025-03-01 10:00:00 UTC";
    let reply = json!({"total": 40, "subtotal": 40, "page": 1, "per_page": 5, "results": [
        {"name": "n1.example.org", "mac": "52:54:00:00:00:01", "ip": "10.0.0.1", "ip6": "2001:db8::1",
         "sp_ip": "10.9.0.1", "sp_mac": "52:54:00:00:01:01", "build": false, "installed_at": at,
         "hostgroup_title": "Rack A/etcd"},
        {"name": "n2", "mac": "52:54:00:00:00:02", "ip6": "", "build": true, "last_report": at},
        {"name": "n3", "mac": "52:54:00:00:00:03", "ip": null, "build": true, "installed_at": null},
        {"name": "n4", "mac": "52:54:00:00:00:04", "build": false},
        {"name": "reporter", "mac": null},
    ]});
    let read = [
        "n1 52:54:00:00:00:01 10.0.0.1 2001:db8::1 bmc=10.9.0.1 bmc=52:54:00:00:01:01 installed=true",
        "n2 52:54:00:00:00:02 installed=true",
        "n3 52:54:00:00:00:03 installed=false",
        "n4 52:54:00:00:00:04",
    ];
    assert_eq!(machines(format!("\u{feff}{reply:#}")), read);
    assert_eq!(machines(reply["results"].to_string()), read);
    assert_eq!(machines(reply["results"][0].to_string()), read[..1]);
    let listing = listing(reply.to_string());
    assert_eq!(listing.ignored, ["hostgroup_title"]);
    says(text::list(listing.notes), &["entry 5: `reporter` is left out", "has 40 hosts"]);
}

#[test]
fn other_json_is_refused_with_what_to_save() {
    refused(r#"{"error": {"message": "Unable to authenticate"}}"#, &["refusal", "per_page=all"]);
    refused(r#"{"results": [{"id": 1, "name": "thin"}]}"#, &["no machine", "no `mac`"]);
    refused(r#"{"results": [{"name": "n1", "mac": 7}, 7]}"#, &["entry 1, `mac`", "entry 2"]);
    refused("{\"results\": [\n{", &["not JSON", "line 2"]);
    refused(r#"{"version": 1, "hosts": {}}"#, &["`results`"]);
}

#[test]
fn dhcpds_hosts_are_found_at_any_depth_with_their_bmcs() {
    let read = [
        "n1 52:54:00:00:00:01 10.0.0.1 10.1.0.1 bmc=10.9.0.1 bmc=52:54:00:00:01:01",
        "n2 52:54:00:00:00:02 2001:db8::2",
    ];
    assert_eq!(machines(DHCPD), read);
    assert_eq!(machines(DHCPD.replace('\n', "\r")), read);
    let notes = ["line 2: `include`", "line 15: taken for the BMC of n1", "line 16: `printer`"];
    says(text::list(listing(DHCPD).notes), &notes);
}

#[test]
fn in_dhcpds_leases_the_last_word_on_a_host_counts() {
    let file = "lease 10.0.0.200 { hardware ethernet 52:54:00:00:00:09; }
        host a { dynamic; hardware ethernet 52:54:00:00:00:01; }
        host b { dynamic; hardware ethernet 52:54:00:00:00:02; }
        host a { dynamic; deleted; }
        host b { dynamic; hardware ethernet 52:54:00:00:00:03; supersede host-name = \"n3\"; }";
    assert_eq!(machines(file), ["n3 52:54:00:00:00:03"]);
}

#[test]
fn a_broken_dhcpd_file_names_its_line() {
    refused(DHCPD.replace("10.1.0.1;", "n1.example.org;"), &["line 7", "not an IP address"]);
    refused(DHCPD.replace("0:0:0:1;", "0:0:0:1"), &["line 6", "`;`"]);
    refused(DHCPD.replace("10.9.0.1; }", "10.9.0.1;"), &["line 15", "does not end"]);
    refused(DHCPD.replace("host n1-ipmi", "hots n1-ipmi"), &["line 15", "no `host NAME {`"]);
}

#[test]
fn dnsmasqs_fields_are_read_in_any_order() {
    let both = [
        "n1 52:54:00:00:00:01 52:54:00:00:00:11 10.0.0.1",
        "n2 52:54:00:00:00:02 52:54:00:00:00:12 2001:db8::2 10.1.0.2",
    ];
    assert_eq!(machines(DNSMASQ), both);
    let notes = ["line 5: taken for more of n2", "line 7: left", "line 8: left", "line 9: left"];
    says(text::list(listing(DNSMASQ).notes), &notes);

    let bare = read(b"52:54:00:00:00:01,n1,10.0.0.1\n", Some(Format::Dnsmasq), None).unwrap();
    assert_eq!(bare.machines.len(), 1);
}

#[test]
fn a_dnsmasq_line_that_is_no_whole_host_is_refused() {
    let file = "dhcp-host=52:54:00:00:00:01,10.0.0.1
        dhcp-host=52:54:00:00:00:02,n2,[::56]
        dhcp-host=52:54:00:00:00:03,n3
        dhcp-host=52:54:00:00:00:04,n3";
    refused(
        file,
        &["line 1: it has no host name", "line 2: `[::56]`", "line 4: n3 is also in line 3"],
    );
}

#[test]
fn a_label_by_expression_and_a_mac_with_dashes_are_read() {
    let block =
        "host n1 { hardware ethernet 52:54:00:00:00:01; option host-name = host-decl-name; }";
    for file in [block, "dhcp-host=52-54-00-00-00-01,n1"] {
        assert_eq!(machines(file), ["n1 52:54:00:00:00:01"]);
    }
}
