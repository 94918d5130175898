MOUNT=/dev/hugepages-2MiB
LIMITS=/etc/security/limits.d

test_hugetlbfs_is_unmounted_only_when_idle() {
  profile '[devices]' 'hugetlbfs = "2MiB"'
  expect 0 dgx-tune apply -p ./p.toml
  expect 0 findmnt -no FSTYPE,OPTIONS $MOUNT
  says 'hugetlbfs.*pagesize=2M'

  as_nobody touch $MOUNT/model
  expect 1 dgx-tune rollback
  says 'holds files'
  exec 3<$MOUNT/model
  rm $MOUNT/model
  expect 1 dgx-tune rollback
  says 'busy|in use'
  mountpoint $MOUNT

  exec 3<&-
  rolls_back_exactly
  absent $MOUNT
}

test_pci_runtime_pm() {
  local controls=(/sys/bus/pci/devices/*/power/control)
  put auto "${controls[@]:1}"
  profile '[devices]' 'pci_runtime_pm = false'
  expect 0 dgx-tune apply -p ./p.toml
  holds on "${controls[@]}"
  rolls_back_exactly
  holds on "${controls[0]}"
  holds auto "${controls[@]:1}"
  put on "${controls[@]}"
}

test_limits() {
  profile '[devices]' 'limits = { memlock = "unlimited", nofile = 2000000000 }'
  expect 2 dgx-tune apply -p ./p.toml
  says fs.nr_open
  profile '[devices]' 'limits = { memlock = "unlimited", nofile = 65536 }'
  expect 0 dgx-tune apply -p ./p.toml
  has_line "$LIMITS"/*dgx-tune* '* hard memlock unlimited'
  has_line "$LIMITS"/*dgx-tune* 'root soft nofile 65536'
  rolls_back_exactly
}

# login_has OPTION VALUE: what the real pam_limits gives a login.
login_has() {
  expect 0 runuser -u nobody -- bash -c "ulimit $1"
  says "^$2\$"
}

test_verify_agrees_with_pam_limits() {
  # The guest's packages were never configured, so the files that this one includes are missing.
  : >/etc/pam.d/other
  echo '* - memlock 64' >$LIMITS/rdma.conf
  echo '* HARD nofile 1000000# big jobs' >>/etc/security/limits.conf
  remember
  profile '[devices]' 'limits = { memlock = "unlimited", nofile = { at_least = 65536 } }'
  expect 0 dgx-tune apply -p ./p.toml
  login_has -l unlimited
  login_has -Sn 65536
  login_has -Hn 1000000

  echo '* - memlock 64k' >$LIMITS/zzz.conf
  login_has -l 64
  expect 1 dgx-tune verify
  rm $LIMITS/zzz.conf
  rolls_back_exactly
}

test_a_busy_mount_does_not_leave_half_a_profile() {
  profile '[devices]' 'hugetlbfs = "2MiB"'
  expect 0 dgx-tune apply -p ./p.toml
  touch $MOUNT/model
  expect 1 dgx-tune apply -p "$EVERYTHING" --format json
  reports devices.hugetlbfs pending
  everything_is_tuned
  expect 1 dgx-tune verify
  rm $MOUNT/model
  rolls_back_exactly
}

test_frequency_caps_by_core_type() {
  profile '[cpu]' 'max_frequency = { performance = "2.5GHz", efficiency = "1GHz" }'
  expect 0 dgx-tune apply -p ./p.toml
  holds 1000000 "$CPU"/cpufreq/policy[01]/scaling_max_freq
  holds 2000000 "$CPU/cpufreq/policy2/scaling_max_freq"
  expect 0 dgx-tune verify
  rolls_back_exactly
}

test_a_module_is_loaded_and_kept() {
  absent /sys/module/tcp_bbr
  profile '[devices]' 'modules = ["tcp_bbr"]'
  expect 0 dgx-tune apply -p ./p.toml
  expect 0 dgx-tune rollback --format json
  reports devices.modules.tcp_bbr kept
  rmmod tcp_bbr
  unchanged
}

test_max_performance_with_a_small_pool() {
  profile 'extends = ["max-performance"]' '[hugepages]' 'pools = { "1GiB" = 0, "2MiB" = 4 }'
  expect 0 dgx-tune apply -p ./p.toml
  holds bbr net.ipv4.tcp_congestion_control
  holds -1 kernel.sched_rt_runtime_us
  holds 1 "$CPU"/cpu*/cpuidle/state[12]/disable
  holds 2 "$(pool 0 2048)" "$(pool 1 2048)"
  mountpoint /dev/hugepages-1GiB
  expect 0 dgx-tune verify
  expect 0 dgx-tune rollback
  absent /dev/hugepages-1GiB
  # Rollback leaves a module loaded.
  rmmod tcp_bbr
  unchanged
}
