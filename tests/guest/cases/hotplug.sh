# cpu1 has a cpufreq policy of its own; cpu2 and cpu3 share one.

test_cpus_offline_throughout() {
  put 0 "$CPU"/cpu[12]/online
  expect 0 dgx-tune apply -p "$EVERYTHING"
  holds performance "$CPU"/cpu[03]/cpufreq/scaling_governor
  holds 0 "$CPU"/cpu[12]/online
  expect 0 dgx-tune verify
  expect 0 dgx-tune rollback
  put 1 "$CPU"/cpu[12]/online
  unchanged
}

test_cpu_offlined_before_rollback() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  put 0 "$CPU/cpu1/online"
  expect 1 dgx-tune rollback --format json
  reports cpu.governor pending
  holds schedutil "$CPU"/cpufreq/policy[02]/scaling_governor
  holds 60 vm.swappiness
  put 1 "$CPU/cpu1/online"
  holds performance "$CPU/cpufreq/policy1/scaling_governor"
  rolls_back_exactly
}

test_interface_gone_before_rollback() {
  modprobe dummy numdummies=0
  busybox ip link add eth0.100 type dummy
  remember
  profile '[sysctl]' '"net/ipv4/conf/eth0.100/arp_ignore" = 1' 'vm.swappiness = 7'
  expect 0 dgx-tune apply -p ./p.toml
  # A rename hides it and keeps its values, so the later rollback has something to do.
  busybox ip link set eth0.100 name away
  expect 1 dgx-tune rollback
  says pending
  holds 60 vm.swappiness
  busybox ip link set away name eth0.100
  holds 1 /proc/sys/net/ipv4/conf/eth0.100/arp_ignore
  rolls_back_exactly
}
