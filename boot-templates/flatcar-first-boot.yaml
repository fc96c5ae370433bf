{## The installed Flatcar's Ignition config. The agent adds its executable, key and certificate. ##}
{% from "macros.yaml" import file, text %}
{% from "network.yaml" import networkd_files %}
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
{{ networkd_files("installed") }}
    {% if network.ntp %}
    - {{ file("/etc/systemd/timesyncd.conf.d/90-lariat.conf", "[Time]\nNTP=" ~ network.ntp | join(" ") ~ "\n") }}
    {% endif %}
    {% if not host.auto_updates %}
    {## update-engine still runs, as it is what marks a boot as good. It finds no update, and
        locksmithd never reboots. ##}
    - {{ file("/etc/flatcar/update.conf", "SERVER=disabled\nREBOOT_STRATEGY=off\n") }}
    {% endif %}
systemd:
  units:
    - {name: lariat-agent.service, enabled: true, contents: {{ text("flatcar-agent.service") | tojson }}}
