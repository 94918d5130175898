# The judge: what the machine looks like to the shell, with no help from dgx-tune.

WORK=/opt/work
SAVED=/opt/saved
CPU=/sys/devices/system/cpu
THP=/sys/kernel/mm/transparent_hugepage
NODE=/sys/devices/system/node
STATE=/var/lib/dgx-tune

# "path:value" for each readable file under the given paths, apart from those that move by
# themselves. grep exits 2 for write-only files and for those of an offline CPU.
values() {
  grep -rs '' "$@" --exclude-dir={stats,quota,random} \
    --exclude={aio-nr,dentry-state,file-nr,inode-nr,inode-state,nr,ns_last_pid,stat_refresh} \
    --exclude={'*_cur_freq',full_scans,pages_collapsed} || (($? == 2))
}

sysfs_values() {
  values $CPU/cpufreq $CPU/cpu*/cpuidle/state*/disable \
    $NODE/node*/hugepages/*/{nr,surplus}_hugepages "$@"
}

knobs() { sysfs_values /proc/sys $THP; }

files() { find /etc -printf '%p %y %m %U:%G %l\n' -type f -exec cksum {} +; }

# Prints the whole machine, a line a fact.
snapshot() { { knobs && files; } | sort; }

# Only what profiles/everything.toml can reach, for loops: a third of the time of `snapshot`.
narrow_snapshot() {
  {
    sysfs_values /proc/sys/{vm,kernel/numa_balancing,net/ipv4/tcp_rmem} $THP/{enabled,defrag}
    find /etc -maxdepth 1 -printf '%p %y %m %U:%G\n'
    find /etc/{nccl.conf,profile.d,systemd/system} -printf '%p %y %m %U:%G %l\n' \
      -type f -exec cksum {} +
  } | sort
}

# Sets REPLY to the value in a knob's text: the choice in brackets, or fields one space apart.
plain() {
  REPLY=${1//$'\t'/ }
  if [[ $REPLY =~ \[(.*)\] ]]; then REPLY=${BASH_REMATCH[1]}; fi
}

save_machine() {
  mkdir -p $SAVED
  cp -a /etc $SAVED
  snapshot >$SAVED/snapshot
  cp $SAVED/snapshot $WORK/before
}

# Undoes a test by hand, so that one failure does not fail the tests after it.
reset_machine() {
  local online line lost
  for online in "$CPU"/cpu*/online; do echo 1 >"$online"; done
  [[ ! -d /sys/module/dummy ]] || rmmod dummy
  rm -rf $STATE /run/dgx-tune "${WORK:?}"/*
  # More than one pass, since some knobs move others.
  for _ in 1 2 3; do
    snapshot >$WORK/before
    lost=$(comm -3 $SAVED/snapshot $WORK/before)
    [[ $lost ]] || return 0
    if [[ $lost == */etc* ]]; then
      find /etc -mindepth 1 -delete
      cp -a $SAVED/etc /
    fi
    while IFS= read -r line; do
      [[ $line == /proc/* || $line == /sys/* ]] || continue
      plain "${line#*:}"
      echo "$REPLY" 2>/dev/null >"${line%%:*}"
    done <<<"$lost"
  done
  # What is left lasts until reboot, such as a loaded module.
  snapshot | tee $SAVED/snapshot >$WORK/before
}
