# What the screens say beforehand, held against what the kernel then does.

test_a_pool_takes_what_the_plan_says() {
  profile '[hugepages]' 'pools = { "2MiB" = 256 }'
  expect 0 dgx-tune plan -p ./p.toml
  says 'cost: takes 512 MiB from ordinary programs'
  unchanged
  expect 0 dgx-tune apply -p ./p.toml
  (($(awk '/^Hugetlb:/ { print $2 }' /proc/meminfo) == 512 * 1024))
  expect 0 dgx-tune plan
  does_not_say cost
  rolls_back_exactly
}

test_idle_states_are_one_row_each_with_their_cost() {
  profile '[cpu]' 'max_idle_latency_us = 0'
  expect 0 dgx-tune plan -p ./p.toml
  says 'cost: more idle power'
  says $'\n'"$(grep -c '^change ' <<<"$output") to change"
  expect 0 dgx-tune apply -p ./p.toml
  holds 1 "$CPU"/cpu*/cpuidle/state1/disable
  rolls_back_exactly
}

test_an_overlay_comes_off_by_its_name() {
  profile '[sysctl]' 'vm.swappiness = 20' '[env]' 'NCCL_DEBUG = "WARN"'
  expect 0 dgx-tune apply -p ./p.toml
  snapshot >tuned
  printf '%s\n' 'overlay = true' 'hugepages.pools.2MiB = 4' 'env.NCCL_ALGO = "Ring"' \
    'sysctl = { vm.swappiness = 1, vm.dirty_bytes = 268435456 }' >extra.toml
  expect 0 dgx-tune apply -p ./extra.toml
  says 'apply --without extra'
  does_not_say 'no overlay'
  holds 1 vm.swappiness
  holds 2 "$(pool 0 2048)" "$(pool 1 2048)"
  rm extra.toml
  expect 0 dgx-tune apply --without extra
  unchanged tuned
  rolls_back_exactly
}

test_the_warning_names_what_another_profile_undoes() {
  local swappiness
  swappiness=$(</proc/sys/vm/swappiness)
  profile '[sysctl]' 'vm.swappiness = 20' 'vm.vfs_cache_pressure = 50'
  expect 0 dgx-tune apply -p ./p.toml
  snapshot >tuned
  echo 'sysctl.vm.vfs_cache_pressure = 50' >other.toml
  expect 0 dgx-tune plan -p ./other.toml
  says 'takes the place of p and undoes vm.swappiness;'
  unchanged tuned
  expect 0 dgx-tune apply -p ./other.toml
  holds "$swappiness" vm.swappiness
  holds 50 vm.vfs_cache_pressure
  rolls_back_exactly
}

test_a_file_has_the_lines_that_the_report_gives() {
  expect 0 dgx-tune apply --set env.A=1 --only env
  says $'/etc/dgx-tune/env +file created\n +[+] A=1\n'
  has_line /etc/dgx-tune/env A=1
  expect 0 dgx-tune apply --set env.A=2 --only env
  says $'/etc/dgx-tune/env +file changed\n +- A=1\n +[+] A=2\n'
  has_line /etc/dgx-tune/env A=2
  rolls_back_exactly
  says $'/etc/dgx-tune/env +file removed\n +- A=2\n'
}

test_the_advice_leaves_a_setting_to_sysctl_d() {
  mkdir -p /etc/sysctl.d
  echo 'vm.swappiness = 30' >/etc/sysctl.d/99-site.conf
  profile '[sysctl]' 'vm.swappiness = 10' 'vm.vfs_cache_pressure = 50'
  expect 0 dgx-tune apply -p ./p.toml
  does_not_say 'other owner'
  busybox sysctl -p /etc/sysctl.d/99-site.conf
  expect 1 dgx-tune verify
  says 'other owner: /etc/sysctl.d/99-site.conf:1.*rollback --forget --only vm.swappiness'
  expect 0 dgx-tune rollback --forget --only vm.swappiness
  expect 0 dgx-tune verify
  expect 0 dgx-tune rollback
  holds 30 vm.swappiness
}
