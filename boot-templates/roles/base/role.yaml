butane: base.bu.j2
preflight: '{% include "preflight.j2" %}'
defaults:
  timezone: UTC
  swap: false
  kernel_modules: []
  # Each container that watches files takes instances from root's allowance, which is 128.
  sysctls:
    fs.inotify.max_user_instances: 8192
    fs.inotify.max_user_watches: 524288
  limits:
    nofile: [65536, 524288]
  hosts_groups: []
  hosts_entries: {}
check: test -f /etc/localtime || { echo "the node has no time zone {{ params.timezone }}"; exit 1; }
restarts:
  base.service: [/etc/base, /etc/chrony.conf]
  chronyd.service: [/etc/chrony.conf]
  systemd-timesyncd.service: [/etc/systemd/timesyncd.conf.d/90-lariat.conf]
