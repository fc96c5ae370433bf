{## Flatcar's live Ignition config. It travels over plain HTTP: put no secret here. ##}
{% from "macros.yaml" import file, text %}
{% from "network.yaml" import networkd_files %}
ignition:
  version: 3.3.0
passwd:
  users:
    - {name: core, sshAuthorizedKeys: {{ host.ssh_keys }}}
storage:
  files:
    - path: {{ agent.path }}
      mode: 493
      overwrite: true
      contents:
        source: {{ agent.url }}
        verification: {hash: {{ agent.hash }}}
    - {{ file("/etc/lariat/agent.json", agent.config, 384) }}
    - {{ file("/etc/lariat/ca.pem", server.ca) }}
    - {{ file("/etc/hostname", host.hostname ~ "\n") }}
{{ networkd_files("live") }}
    {## Old RAID and LVM must not assemble: the partitions of a busy disk cannot be read again. ##}
    - {{ file("/etc/mdadm.conf", "AUTO -all\n") }}
    - {{ file("/etc/lvm/lvmlocal.conf", 'devices { global_filter = [ "r|.*|" ] }\n') }}
  links:
    - {path: /etc/udev/rules.d/64-md-raid-assembly.rules, target: /dev/null, overwrite: true}
    - {path: /etc/udev/rules.d/69-dm-lvm.rules, target: /dev/null, overwrite: true}
systemd:
  units:
    - {name: lariat-agent.service, enabled: true, contents: {{ text("flatcar-agent.service") | tojson }}}
    - {name: lvm2-monitor.service, mask: true}
