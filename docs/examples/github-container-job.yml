# .github/workflows/train.yml: a job in a container, which first checks its self-hosted runner.
# It checks the profile that is active on the host. The step fails if a mount that it needs is gone.
name: Train
on: [push]
jobs:
  train:
    runs-on: [self-hosted, linux]
    container:
      image: ubuntu:24.04
      volumes:
        - /var/lib/dgx-tune:/host/var/lib/dgx-tune:ro
        - /etc/dgx-tune:/host/etc/dgx-tune:ro
        - /etc/profile.d:/host/etc/profile.d:ro
        - /etc/security/limits.d:/host/etc/security/limits.d:ro
      # Files are given with --mount, since `volumes` would make a folder in place of a missing one.
      # Leave out nccl.conf if the profile has no NCCL variable.
      # GitHub does not allow --network, so two volumes show the host's net.* keys.
      options: >-
        --gpus all
        --mount type=bind,readonly,src=/usr/bin/dgx-tune,dst=/usr/local/bin/dgx-tune
        --mount type=bind,readonly,src=/etc/machine-id,dst=/host/etc/machine-id
        --mount type=bind,readonly,src=/etc/security/limits.conf,dst=/host/etc/security/limits.conf
        --mount type=bind,readonly,src=/etc/nccl.conf,dst=/host/etc/nccl.conf
        --mount type=volume,readonly,src=dgx-tune-net-core,dst=/host/proc/sys/net/core,volume-opt=type=none,volume-opt=o=bind,volume-opt=device=/proc/sys/net/core
        --mount type=volume,readonly,src=dgx-tune-net-ipv4,dst=/host/proc/sys/net/ipv4,volume-opt=type=none,volume-opt=o=bind,volume-opt=device=/proc/sys/net/ipv4
    steps:
      - name: The host is tuned
        run: dgx-tune verify --host-mounts /host
      - uses: actions/checkout@v4
      - run: ./train.sh
