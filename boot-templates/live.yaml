{## The live system's Ignition config. It travels over plain HTTP: put no secret here. ##}
{% from "macros.yaml" import file, text %}
{% from "network.yaml" import networkmanager_files %}
ignition:
  version: 3.3.0
passwd:
  users:
    - {name: core, sshAuthorizedKeys: {{ host.ssh_keys }}}
storage:
  files:
    - path: /usr/local/bin/lariat
      mode: 493
      overwrite: true
      contents:
        source: {{ agent.url }}
        verification: {hash: {{ agent.hash }}}
    - {{ file("/etc/lariat/agent.json", agent.config, 384) }}
    - {{ file("/etc/lariat/ca.pem", server.ca) }}
    - {{ file("/etc/hostname", host.hostname ~ "\n") }}
{{ networkmanager_files("live") }}
    {## Old RAID and LVM must not assemble: the installer refuses a disk that is busy. ##}
    - {{ file("/etc/mdadm.conf", "AUTO -all\n") }}
    - {{ file("/etc/lvm/lvmlocal.conf", 'devices { global_filter = [ "r|.*|" ] }\n') }}
  links:
    - {path: /etc/udev/rules.d/64-md-raid-assembly.rules, target: /dev/null, overwrite: true}
    - {path: /etc/udev/rules.d/69-dm-lvm.rules, target: /dev/null, overwrite: true}
systemd:
  units:
    - {name: lariat-agent.service, enabled: true, contents: {{ text("lariat-agent.service") | tojson }}}
    - {name: lvm2-monitor.service, mask: true}
