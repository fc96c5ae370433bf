#!/bin/sh
# usage: choose-disk.sh [erase=true] [KEY=VALUE]...
# For a custom installer's answer file. Prints the one disk that the keys of a host's `disk` select,
# or else says why there is none and fails. It writes nothing, and needs only BusyBox and blkid.
set -u

# ROOT lets it be tried on a copy of /sys, /run and /dev.
root=${ROOT:-}

erase=false
is_named=false
for word; do
    case $word in
        erase=[Tt]rue) erase=true ;;
        serial=* | wwn=* | path=*) is_named=true ;;
    esac
done

attribute() { cat "$root/sys/block/$name/$1" 2>/dev/null; }
property() { sed -n -E "s/^E:($1)=//p" "$root/run/udev/data/b$(attribute dev)" 2>/dev/null; }
serials() { property 'ID_SERIAL_SHORT|ID_SCSI_SERIAL|ID_SERIAL'; }
# The tr of Debian's installer knows no character classes.
plain() { LC_ALL=C tr 'A-Z_' 'a-z ' | sed 's/^0x//'; }

# A removable or USB disk counts only when it is named.
is_eligible() {
    [ -e "$root/sys/block/$name/device" ] && [ "$bytes" -gt 0 ] || return 1
    [ "$(attribute ro)" = 0 ] && [ "$(attribute hidden)" != 1 ] || return 1
    case $name in sr* | fd*) return 1 ;; esac
    $is_named && return
    [ "$(attribute removable)" = 0 ] && ! readlink -f "$root/sys/block/$name" | grep -q '/usb[0-9]'
}

matches() {
    for word; do
        value=${word#*=}
        case $word in
            erase=*) ;;
            serial=*) serials | grep -qxF -e "$value" ;;
            wwn=*) property 'ID_WWN|ID_WWN_WITH_EXTENSION' | plain | grep -qxF -e "$(printf '%s\n' "$value" | plain)" ;;
            path=*) [ "$(readlink -f "$root$value")" = "$(readlink -f "$root/dev/$name")" ] ;;
            model=*) property ID_MODEL | plain | grep -qF -e "$(printf '%s\n' "$value" | plain)" ;;
            min_size=*) [ "$bytes" -ge "$value" ] ;;
            max_size=*) [ "$bytes" -le "$value" ] ;;
            rotational=[Tt]rue) [ "$(attribute queue/rotational)" = 1 ] ;;
            rotational=[Ff]alse) [ "$(attribute queue/rotational)" = 0 ] ;;
            *) false ;;
        esac || return 1
    done
}

count=0
seen=
for folder in "$root"/sys/block/*; do
    name=${folder##*/}
    sectors=$(attribute size)
    bytes=$((${sectors:-0} * 512))
    is_eligible || continue
    seen="$seen
  /dev/$name  $(serials | tail -n 1)  $((bytes / 1000000000)) GB"
    matches "$@" || continue
    count=$((count + 1))
    disk=/dev/$name
    size=$sectors
done

if [ "$count" != 1 ]; then
    echo "$count disks match, so nothing was written: choose one with \`disk: {serial: ...}\`$seen" >&2
    exit 1
fi

mebibyte() { dd if="$1" bs=512 skip="$2" count=2048 2>/dev/null | sha256sum; }
is_zero_from() { sum=$(mebibyte "$root$disk" "$1") && [ "$sum" = "$(mebibyte /dev/zero 0)" ]; }

# blkid gives 2 when it finds nothing. Plain dm-crypt and a raw database have no signature to find.
if ! $erase; then
    blkid -p "$root$disk" >&2
    if [ $? != 2 ] || ! is_zero_from 0 || ! is_zero_from $((size - 2048)); then
        echo "$disk is not blank, so nothing was written: give --erase to overwrite it" >&2
        exit 1
    fi
fi
echo "$disk"
