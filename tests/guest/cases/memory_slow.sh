# A kill at every point of a run that turns swap off and writes earlyoom's file.
boot --cpus 2 --memory 1

POINTS="^(swapon|swapoff)|$POINTS"
CHANGES+=',swapon,swapoff'
CHANGES_MACHINE+='|^swap'

memory() {
  awk 'NR > 1 { print $1, $5 }' /proc/swaps | sort
  find /etc/default -printf '%p %y %m %U:%G\n' -type f -exec cksum {} + | sort
}

tune() { dgx-tune apply -p ./p.toml >/dev/null; }

start() {
  local file
  trap 'swapoff -a' EXIT
  for file in /opt/b /opt/a /opt/c; do
    fallocate -l 1M $file
    chmod 600 $file
    mkswap -q $file
    swapon $file
  done
  mkdir -p /etc/systemd/system/multi-user.target.wants
  ln -s /lib/systemd/system/earlyoom.service /etc/systemd/system/multi-user.target.wants
  profile '[memory]' 'swap = false' 'floor = "64MiB"'
  remember
}

test_apply_killed_at_every_point() {
  start
  sweep memory 3 empty_run_folder dgx-tune apply -p ./p.toml
}

test_rollback_killed_at_every_point() {
  start
  sweep memory 3 tune dgx-tune rollback
}
