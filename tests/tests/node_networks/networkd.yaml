{% from "network.yaml" import networkd_files %}
ignition:
  version: 3.3.0
storage:
  files:
{{ networkd_files("installed") }}
