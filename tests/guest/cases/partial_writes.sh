# The kernel stores the first two fields before it refuses the third.
test_a_vector_that_fails_half_way() {
  profile '[sysctl]' 'net.ipv4.tcp_rmem = "8192 262144 0"' 'vm.swappiness = 7'
  expect 1 dgx-tune apply -p ./p.toml --format json
  reports net.ipv4.tcp_rmem failed
  unchanged
  expect 1 dgx-tune apply -p ./p.toml --keep-going
  holds 7 vm.swappiness
  rolls_back_exactly
}

test_a_value_that_is_rounded() {
  profile '[sysctl]' 'net.core.rps_sock_flow_entries = 1000' 'vm.swappiness = 7'
  expect 1 dgx-tune apply -p ./p.toml
  says 1024
  unchanged
  expect 1 dgx-tune apply -p ./p.toml --keep-going --format json
  reports net.core.rps_sock_flow_entries failed
  holds 1024 net.core.rps_sock_flow_entries
  rolls_back_exactly
}

test_a_failed_apply_returns_to_the_one_before() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  snapshot >tuned
  profile '[sysctl]' 'vm.swappiness = 999' 'vm.dirty_ratio = 5'
  expect 1 dgx-tune apply -p ./p.toml
  unchanged tuned
  expect 0 dgx-tune verify
  rolls_back_exactly
}

test_a_value_that_loads_a_module() {
  profile '[sysctl]' 'net.ipv4.tcp_congestion_control = "bbr"' 'net.core.default_qdisc = "fq"'
  expect 0 dgx-tune apply -p ./p.toml
  holds bbr net.ipv4.tcp_congestion_control
  holds fq net.core.default_qdisc
  expect 0 dgx-tune rollback
  # The lists of available and allowed algorithms keep bbr until reboot.
  grep -v 'tcp_a.*_congestion_control' before >undoable
  unchanged undoable undoable_snapshot
}

undoable_snapshot() { snapshot | grep -v 'tcp_a.*_congestion_control'; }
