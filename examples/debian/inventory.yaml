# Debian 12. Put `linux` and `initrd.gz` of its netboot installer beside this file, and add your
# `subnets` and `ssh_keys` to the group. docs/images.md says what the keys mean.
version: 1
images:
  debian:
    family: custom
    kernel: ./linux
    initramfs: ./initrd.gz
    answer_file: ./preseed.cfg
    installer_args:
      # The installer sets up its network before it can fetch the rest of its answers.
      - auto=true
      - priority=critical
      - interface=auto
      - "hostname={{ host.name }}"
      - "domain={{ host.domain or 'localdomain' }}"
      # Without this it stops to ask, when DHCP names no DNS server.
      - "netcfg/get_nameservers={{ (network.ipv4.dns + ['127.0.0.1'])[0] }}"
      - "url={{ unattended.answer_url }}"
      # What follows this, `console` and `kernel_args`, goes to the installed system too.
      - "---"
groups:
  debian:
    image: debian
    params:
      # HOST or HOST:PORT, which serves /debian over HTTP.
      debian_mirror: mirror.example.org
