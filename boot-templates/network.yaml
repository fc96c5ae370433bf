{## A node's network as entries of storage.files. `stage` is "live" or "installed". ##}
{% from "macros.yaml" import file, text %}

{## The text of a template that describes one link. ##}
{% macro link_text(name, link) %}{% include name %}{% endmacro %}

{% macro networkmanager_files(stage) %}
{% set folder = "/etc/NetworkManager/system-connections/" %}
{% for link in network.links if stage == "installed" or network.live %}
    - {{ file(folder ~ "lariat-" ~ link.name ~ ".nmconnection", link_text("link.nmconnection", link), 384) }}
{% else %}
    - {{ file(folder ~ "lariat.nmconnection", text("live.nmconnection" if stage == "live" else "static.nmconnection"), 384) }}
{% endfor %}
    - {{ file("/etc/NetworkManager/conf.d/90-lariat.conf", text("networkmanager.conf")) }}
{% endmacro %}

{% macro networkd_files(stage) %}
{% set folder = "/etc/systemd/network/" %}
{% for link in network.links if stage == "installed" or network.live %}
    {% if link.kind != "ethernet" %}
    - {{ file(folder ~ "20-lariat-" ~ link.name ~ ".netdev", link_text("link.netdev", link)) }}
    {% endif %}
    - {{ file(folder ~ "20-lariat-" ~ link.name ~ ".network", link_text("link.network", link)) }}
{% else %}
    - {{ file(folder ~ "20-lariat.network", text("live.network" if stage == "live" else "static.network")) }}
{% endfor %}
    {## Flatcar's catch-alls run DHCP on every other NIC. An empty file masks its namesake. ##}
    - {{ file(folder ~ "yy-pxe.network", "") }}
    - {{ file(folder ~ "zz-default.network", "") }}
{% endmacro %}
