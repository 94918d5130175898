# The other tests mean something only if the snapshot sees each kind of change.

test_sees_every_kind_of_knob() {
  put 61 vm.swappiness
  put powersave "$CPU/cpufreq/policy2/scaling_governor"
  put 4321 "$CPU/cpufreq/schedutil/rate_limit_us"
  put 1 "$CPU/cpu3/cpuidle/state2/disable"
  put never "$THP/defrag"
  put 1 "$(pool 1 32768)"
  expect 1 unchanged
  says swappiness:61
  says policy2/scaling_governor:powersave
  says rate_limit_us:4321
  says cpu3/cpuidle/state2/disable:1
  says 'defrag:[^:]*\[never\]'
  says node1/hugepages/hugepages-32768kB/nr_hugepages:1
}

test_sees_every_kind_of_file_change() {
  sed -i s/root/toor/ /etc/group
  chmod 600 /etc/issue
  chown 1 /etc/fstab
  mkdir /etc/empty
  touch /etc/profile.d/.stray
  expect 1 unchanged
  says '> [0-9 ]+/etc/group'
  says '/etc/issue f 600'
  says '/etc/fstab f 644 1:0'
  says '/etc/empty d'
  says /etc/profile.d/.stray
}
