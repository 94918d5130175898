#!/bin/bash
# In the guest: the Spark's kernel settings through dgx-tune and through TuneD, taking turns.
set -euo pipefail
rounds=7

# From the guest's own disk, like TuneD, and not from the shared folder.
install /mnt/dgx-tune /usr/local/bin
ours=/usr/local/bin/dgx-tune
cd /root
mkdir -p /etc/dgx-tune/profiles /etc/tuned/same
cat >/etc/dgx-tune/profiles/same.toml <<'TOML'
extends = ["dgx-spark"]
gpu.persistence.unset = true
env.PYTORCH_CUDA_ALLOC_CONF.unset = true
TOML
cat >/etc/tuned/same/tuned.conf <<'INI'
[cpu]
governor=performance
[vm]
transparent_hugepages=madvise
[sysfs]
/sys/devices/system/cpu/cpu*/cpuidle/state[12]/disable=1
[sysctl]
kernel.numa_balancing=0
vm.zone_reclaim_mode=0
vm.watermark_boost_factor=0
vm.swappiness=10
vm.max_map_count=2097152
fs.inotify.max_user_watches=524288
net.core.rmem_max=134217728
net.core.wmem_max=134217728
INI
systemctl start dbus tuned
tuned-adm off

timed() {
  local log=$1 start=${EPOCHREALTIME/./}
  shift
  "$@" >/run/said 2>&1 || { cat /run/said && exit 1; }
  echo $((${EPOCHREALTIME/./} - start)) >>"/run/$log.us"
}

# Each tool has to have made the change, or its time means nothing.
swappiness_is() { [[ $(</proc/sys/vm/swappiness) == "$1" ]]; }

for ((round = 0; round < rounds; round++)); do
  timed theirs-apply tuned-adm profile same
  swappiness_is 10
  timed theirs-verify tuned-adm verify --ignore-missing
  timed theirs-undo tuned-adm off
  swappiness_is 60
  timed ours-apply $ours apply -p same
  swappiness_is 10
  timed ours-verify $ours verify
  timed ours-undo $ours rollback
  swappiness_is 60
done

median() { sort -n "/run/$1.us" | sed -n "$((rounds / 2 + 1))p"; }
for action in verify apply undo; do
  awk -v action=$action -v ours="$(median ours-$action)" -v theirs="$(median theirs-$action)" 'BEGIN {
    printf "%s: dgx-tune %.0f ms, TuneD %.0f ms, %.1f times faster\n", action, ours / 1000, theirs / 1000, theirs / ours
  }'
done
