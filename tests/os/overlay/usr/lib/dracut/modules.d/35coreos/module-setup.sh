#!/bin/bash
# Stands in for what Fedora CoreOS's initramfs adds around Ignition.
# shellcheck disable=SC2154 # dracut sets moddir and the systemd folders

depends() {
    echo systemd network-manager ignition
}

installkernel() {
    instmods squashfs overlay loop ext4 virtio_pci virtio_net virtio_blk e1000 e1000e
}

install() {
    local file
    inst_multiple blkid cp cpio curl mkdir mount mv rm sha256sum sleep umount

    for file in "$moddir"/bin/*; do
        inst_script "$file" "/usr/bin/${file##*/}"
    done
    for file in "$moddir"/units/*; do
        inst_simple "$file" "$systemdsystemunitdir/${file##*/}"
    done
    inst_script "$moddir/generator" "$systemdutildir/system-generators/coreos-generator"
    inst_hook cmdline 90 "$moddir/live-root.sh"
    inst_simple "$moddir/writable-usr.conf" /etc/systemd/system.conf.d/writable-usr.conf

    # One drop-in for every unit whose name starts with "coreos-", and one for Ignition's.
    inst_simple "$moddir/step.conf" "$systemdsystemunitdir/coreos-.service.d/step.conf"
    inst_simple "$moddir/console.conf" "$systemdsystemunitdir/ignition-.service.d/console.conf"
}
