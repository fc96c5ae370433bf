# The first entry that lists a client's architecture (DHCP option 93) is its loader.
# The file is `DIR/ipxe/NAME`, or else the first of `installed_at` that exists.

# An iPXE ROM drives the NIC itself, and leaves no UNDI for undionly.kpxe to use.
- name: ipxe.pxe
  architectures: [0]
  for_ipxe_rom: true
  installed_at:
    - /usr/lib/ipxe/ipxe.pxe
    - /usr/share/ipxe/ipxe.pxe
    - /usr/share/ipxe/undionly.kpxe

# BIOS. It uses the NIC's own PXE driver.
- name: undionly.kpxe
  architectures: [0]
  installed_at:
    - /usr/lib/ipxe/undionly.kpxe     # Debian, Ubuntu
    - /usr/share/ipxe/undionly.kpxe   # Fedora
    - /usr/share/ipxe/ipxe.pxe        # Arch

# UEFI on x86-64: PXE (7, and 9 as many firmwares send it) and HTTP boot (16).
# snponly uses the firmware's driver, which is known to work: it has just fetched the loader.
- name: ipxe-x86_64.efi
  architectures: [7, 9, 16]
  installed_at:
    - /usr/lib/ipxe/snponly.efi
    - /usr/lib/ipxe/ipxe.efi
    - /usr/share/ipxe/ipxe-snponly-x86_64.efi
    - /usr/share/ipxe/ipxe-x86_64.efi
    - /usr/share/ipxe/x86_64/ipxe.efi

# UEFI on arm64: PXE (11) and HTTP boot (19).
- name: ipxe-arm64.efi
  architectures: [11, 19]
  installed_at:
    - /usr/lib/ipxe/ipxe-arm64.efi
    - /boot/ipxe-arm64.efi
    - /usr/share/ipxe/arm64-efi/snponly.efi
    - /usr/share/ipxe/arm64/ipxe.efi
