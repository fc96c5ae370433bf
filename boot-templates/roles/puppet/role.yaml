butane: puppet.bu.j2
stage: bootstrap
