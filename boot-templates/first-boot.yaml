{## The installed system's Ignition config. The agent adds its executable, key and certificate. ##}
{% from "macros.yaml" import file, text %}
{% from "network.yaml" import networkmanager_files %}
ignition:
  version: 3.3.0
passwd:
  users:
    - {name: core, sshAuthorizedKeys: {{ host.ssh_keys }}}
storage:
  files:
    - {{ file("/etc/lariat/agent.json", agent.config, 384) }}
    - {{ file("/etc/lariat/ca.pem", server.ca) }}
    - {{ file("/etc/hostname", host.hostname ~ "\n") }}
{{ networkmanager_files("installed") }}
    {% if network.ntp %}
    - {{ file("/etc/chrony.conf", text("chrony.conf")) }}
    {% endif %}
    {% if not host.auto_updates %}
    {## Zincati reboots the node whenever it has an update. ##}
    - {{ file("/etc/zincati/config.d/90-lariat.toml", "[updates]\nenabled = false\n") }}
    {% endif %}
systemd:
  units:
    - {name: lariat-agent.service, enabled: true, contents: {{ text("lariat-agent.service") | tojson }}}
