# Holds `profile import` against the real TuneD. It needs a guest with systemd and an NVMe disk.

start_tuned() {
  modprobe nvme
  eventually test -e /sys/block/nvme0n1/queue/read_ahead_kb
  # Debian's TuneD also follows the load, which is in no profile and gives no one value.
  sed -i 's/^dynamic_tuning *=.*/dynamic_tuning = 0/' /etc/tuned/tuned-main.conf
  # Or it would start with the profile that it recommends.
  echo manual >/etc/tuned/profile_mode
  # D-Bus would reread its rules while /etc is being put back for the next test.
  trap 'systemctl stop tuned dbus.socket dbus' EXIT
  systemctl start dbus tuned
}

# `knobs` and each disk's read-ahead. TuneD turns off no idle state, but asks the kernel for a
# latency. So a state counts as off here if it is slower than that, since the kernel then skips it.
kernel_values() {
  local state limit
  limit=$(od -An -N4 -td4 /dev/cpu_dma_latency)
  {
    knobs | grep -v '/cpuidle/'
    values /sys/block/*/queue/read_ahead_kb
    for state in "$CPU"/cpu*/cpuidle/state*; do
      [[ -e $state ]] || continue
      echo "$state/disable:$(($(<"$state/disable") || $(<"$state/latency") > limit))"
    done
  } | sort
}

# Whether a comment in ./p.toml says that this path is not set as TuneD sets it.
is_declared() {
  case $1 in
    /sys/block/nvme*) false ;;
    /sys/block/*/read_ahead_kb) grep -q '^#  *for disks other than NVMe' p.toml ;;
    */cpuidle/state1/disable) grep -q '^# .*force_latency = cstate.id_no_zero:1$' p.toml ;;
    *) false ;;
  esac
}

# same_as_tuned PROFILE: from one starting point, its import and TuneD leave the same values.
same_as_tuned() {
  local path folder=/usr/lib/tuned/$1
  [[ -d $folder ]] || folder=/etc/tuned/$1
  dgx-tune profile import "$folder" >p.toml
  cat p.toml
  kernel_values >untuned
  # This guest boots without GRUB, so neither program can give it a boot parameter.
  expect 0 dgx-tune apply -p ./p.toml --skip cmdline
  kernel_values >ours
  rolls_back_exactly untuned kernel_values

  expect 0 tuned-adm profile "$1"
  kernel_values >theirs
  expect 0 tuned-adm off
  echo "TuneD changed $(comm -13 untuned theirs | wc -l) values"
  for path in $(comm -3 ours theirs | cut -d: -f1 | tr -d '\t' | sort -u); do
    is_declared "$path" || fail "no comment declares: $(grep -F "$path:" ours theirs)"
    echo "declared: $path"
  done
}

# TuneD has changed these in the last comparison, so that it did not compare two untuned machines.
tuned_changed() {
  local name
  for name; do
    grep -q "$name:" <(comm -13 untuned theirs) || fail "TuneD left $name as it was"
  done
}

has_cpufreq() { [[ -e $CPU/cpufreq/policy0 ]]; }
