# What tests/guest/lib/main does around the tests in the guest with the real programs.

# Once a boot, before the first snapshot.
prepare_programs() {
  # Slurm and Open MPI need an address other than the loopback's. This link leads nowhere.
  ip link add eth0 up type veth peer name peer0
  ip link set peer0 up
  ip address add 192.0.2.1/32 dev eth0
  # Docker would load these, and they add sysctls in the middle of a test.
  modprobe -a overlay br_netfilter nf_conntrack_netlink
  running_units >/run/units-at-boot
  mount_points >/run/mounts-at-boot
}

running_units() {
  systemctl list-units --plain --no-legend --type=service,socket,timer,path \
    --state=active,activating | cut -d' ' -f1 | sort
}

mount_points() { cut -d' ' -f2 /proc/mounts | sort -u; }

# After each test: ends all that it started. `reset_machine` then puts back /etc and the knobs.
reset_programs() {
  local started mounted
  if [[ -S /run/docker.sock && -e /run/docker.pid ]]; then
    docker ps --all --quiet | xargs --no-run-if-empty docker rm --force >/dev/null
  fi
  mapfile -t started < <(running_units | comm -13 /run/units-at-boot -)
  # The test's own background commands, and the jobs and logins that would outlive their service.
  systemctl kill --signal=KILL lab-test.scope '*slurmstepd.scope' slurmd ssh cron 2>/dev/null
  ((${#started[@]} == 0)) || systemctl stop "${started[@]}"
  systemctl reset-failed
  mapfile -t mounted < <(mount_points | comm -13 /run/mounts-at-boot - | sort -r)
  ((${#mounted[@]} == 0)) || umount --lazy "${mounted[@]}"
  rm -rf /run/fake-nvml.* /run/nvidia /usr/bin/dgx-tune /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1 \
    /var/lib/slurm/slurm{ctld,d}/* /var/log/slurm/* /var/lib/prometheus/node-exporter/*
}
