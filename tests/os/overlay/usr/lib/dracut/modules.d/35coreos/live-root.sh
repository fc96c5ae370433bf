#!/bin/sh
# dracut sources this, and gives up unless something claims the root file system.
# shellcheck disable=SC2034
if is-live-image; then
    root=coreos-live
    rootok=1
fi
