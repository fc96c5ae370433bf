{## A node's network as entries of storage.files. `stage` is "live" or "installed". ##}
{% from "macros.yaml" import file, text %}
{% macro networkmanager_files(stage) %}
    - {{ file("/etc/NetworkManager/system-connections/lariat.nmconnection", text("live.nmconnection" if stage == "live" else "static.nmconnection"), 384) }}
    - {{ file("/etc/NetworkManager/conf.d/90-lariat.conf", text("networkmanager.conf")) }}
{% endmacro %}

{% macro networkd_files(stage) %}
{% endmacro %}
