# AlmaLinux, Rocky Linux or RHEL 9. Put `vmlinuz` and `initrd.img` of the repository's
# images/pxeboot beside this file, and add your `subnets` and `ssh_keys` to the group.
# docs/images.md says what the keys mean.
version: 1
images:
  el9:
    family: custom
    kernel: ./vmlinuz
    initramfs: ./initrd.img
    answer_file: ./ks.cfg
    installer_args:
      - "inst.ks={{ unattended.answer_url }}"
      - "inst.repo={{ host.params.repository }}"
      - ip=dhcp
groups:
  el9:
    image: el9
    params:
      # The folder that holds .treeinfo.
      repository: http://mirror.example.org/9/BaseOS/x86_64/os
