# Knobs that the kernel changes when another is written.

# sysctl_round_trip KEY VALUE TWIN: setting the key zeroes its twin, and both come back.
sysctl_round_trip() {
  profile '[sysctl]' "$1 = $2"
  expect 0 dgx-tune apply -p ./p.toml
  holds "$2" "$1"
  holds 0 "$3"
  rolls_back_exactly
}

test_twins_from_ratios() {
  sysctl_round_trip vm.dirty_bytes 268435456 vm.dirty_ratio
  sysctl_round_trip vm.dirty_background_bytes 67108864 vm.dirty_background_ratio
  sysctl_round_trip vm.overcommit_kbytes 4000000 vm.overcommit_ratio
}

test_twins_from_bytes() {
  put 536870912 vm.dirty_bytes
  put 134217728 vm.dirty_background_bytes
  put 5000000 vm.overcommit_kbytes
  remember
  sysctl_round_trip vm.dirty_ratio 15 vm.dirty_bytes
  sysctl_round_trip vm.dirty_background_ratio 3 vm.dirty_background_bytes
  sysctl_round_trip vm.overcommit_ratio 80 vm.overcommit_kbytes
}

test_a_childs_bytes_replace_its_parents_ratio() {
  mkdir -p /etc/dgx-tune/profiles
  printf '[sysctl]\nvm.dirty_ratio = 15\n' >/etc/dgx-tune/profiles/parent.toml
  remember
  expect 0 dgx-tune apply -p parent
  profile 'extends = ["parent"]' '[sysctl]' 'vm.dirty_bytes = 268435456'
  expect 0 dgx-tune apply -p ./p.toml
  holds 268435456 vm.dirty_bytes
  expect 0 dgx-tune verify
  expect 0 dgx-tune rollback --last
  holds 15 vm.dirty_ratio
  rolls_back_exactly
}

test_thp_and_the_free_reserve() {
  local from
  profile '[hugepages]' 'transparent = "madvise"'
  for from in always never; do
    put $from "$THP/enabled"
    put 12345 vm.min_free_kbytes
    remember
    expect 0 dgx-tune apply -p ./p.toml
    holds madvise "$THP/enabled"
    rolls_back_exactly
  done
}

test_thp_with_a_reserve_in_the_profile() {
  profile '[sysctl]' 'vm.min_free_kbytes = 20000' '[hugepages]' 'transparent = "madvise"'
  expect 0 dgx-tune apply -p ./p.toml
  holds 20000 vm.min_free_kbytes
  rolls_back_exactly
}

test_governor_tunables() {
  put ondemand "$CPU/cpufreq/policy0/scaling_governor"
  put 71 "$CPU/cpufreq/ondemand/up_threshold"
  put 4321 "$CPU/cpufreq/schedutil/rate_limit_us"
  remember
  expect 0 dgx-tune apply -p "$EVERYTHING" --only cpu
  absent "$CPU/cpufreq/schedutil"
  rolls_back_exactly
}

test_conf_default_and_the_interfaces_that_follow_it() {
  modprobe dummy numdummies=3
  put 1 net.ipv4.conf.dummy2.arp_ignore
  remember
  profile '[sysctl]' 'net.ipv4.conf.default.arp_ignore = 2'
  expect 0 dgx-tune apply -p ./p.toml
  holds 2 net.ipv4.conf.dummy{0,1}.arp_ignore
  # Once it has an address, an interface no longer follows the default back.
  busybox ip address add 192.0.2.1/24 dev dummy1
  rolls_back_exactly
  # Writing to an interface that came back by itself would have stopped it following too.
  put 3 net.ipv4.conf.default.arp_ignore
  holds 3 net.ipv4.conf.dummy0.arp_ignore
}

# The kernel refuses a low mark above the high one, so each direction needs its own order.
test_sysctls_that_bound_each_other() {
  local low
  for low in 8000000 100000; do
    profile '[sysctl]' "net.ipv4.ipfrag_low_thresh = $low" "net.ipv4.ipfrag_high_thresh = $((low * 2))"
    expect 0 dgx-tune apply -p ./p.toml
    holds $low net.ipv4.ipfrag_low_thresh
    holds $((low * 2)) net.ipv4.ipfrag_high_thresh
    rolls_back_exactly
  done
}

test_conf_all_and_the_interfaces_that_it_overwrites() {
  modprobe dummy numdummies=2
  put 1 net.ipv6.conf.dummy1.ignore_routes_with_linkdown
  remember
  profile '[sysctl]' 'net.ipv6.conf.all.ignore_routes_with_linkdown = 1'
  expect 0 dgx-tune apply -p ./p.toml
  holds 1 net.ipv6.conf.{all,default,dummy0}.ignore_routes_with_linkdown
  rolls_back_exactly
}

test_sets_that_the_kernel_prints_in_its_own_form() {
  profile '[sysctl]' 'net.ipv4.ip_local_reserved_ports = "29501,29500,6817"' 'kernel.watchdog_cpumask = [3, 0, 2]' \
    'net.ipv6.icmp.ratemask = "3,1,2"' 'net.core.rps_default_mask = "03"' \
    'kernel.seccomp.actions_logged = "log errno"'
  expect 0 dgx-tune apply -p ./p.toml
  holds 6817,29500-29501 net.ipv4.ip_local_reserved_ports
  holds 'errno log' kernel.seccomp.actions_logged
  expect 0 dgx-tune verify
  rolls_back_exactly
}
