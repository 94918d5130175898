test_every_size_on_every_node() {
  profile '[hugepages]' 'pools = { "64KiB" = 10, "2MiB" = 6, "32MiB" = 2 }'
  expect 0 dgx-tune apply -p ./p.toml
  holds 5 "$(pool 0 64)" "$(pool 1 64)"
  holds 3 "$(pool 0 2048)" "$(pool 1 2048)"
  holds 1 "$(pool 0 32768)" "$(pool 1 32768)"
  rolls_back_exactly
}

# Each 3 GiB node has the kernel's own pages at its ends, so two whole gigabytes are never free.
test_short_grant() {
  profile '[hugepages]' 'pools = { "1GiB" = 4 }' '[sysctl]' 'vm.swappiness = 7'
  expect 1 dgx-tune apply -p ./p.toml
  says 'granted [0-3] of [24]'
  unchanged

  expect 1 dgx-tune apply -p ./p.toml --keep-going
  holds 7 vm.swappiness
  local first second
  first=$(<"$(pool 0 1048576)") second=$(<"$(pool 1 1048576)")
  says "granted ($((first + second)) of 4|$first of 2)"
  expect 1 dgx-tune verify
  rolls_back_exactly
}

test_a_pool_that_starves_the_machine_is_refused() {
  profile '[hugepages]' 'pools = { "2MiB" = 2900 }' '[sysctl]' 'vm.swappiness = 7'
  expect 2 traced dgx-tune apply -p ./p.toml
  says memory
  expect 1 grep -E '^write\([0-9]+</(proc|sys)/' trace
  unchanged
}

test_an_uneven_pool_comes_back_uneven() {
  put 20 "$(pool 0 2048)"
  remember
  profile '[hugepages]' 'pools = { "2MiB" = 48 }'
  expect 0 dgx-tune apply -p ./p.toml
  holds 24 "$(pool 0 2048)" "$(pool 1 2048)"
  rolls_back_exactly
}

# use_huge_pages COUNT NODE: that node's pages are taken first.
use_huge_pages() {
  mkdir -p huge
  mount -t hugetlbfs -o pagesize=2M none huge
  taskset -c "$(<"$NODE/node$2/cpulist")" fallocate -l $(($1 * 2))M huge/held
}

test_pages_in_use_at_rollback() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  use_huge_pages 6 1
  expect 1 dgx-tune rollback --format json
  reports hugepages.pools.2MiB pending
  holds 60 vm.swappiness
  rm huge/held
  unchanged
  rolls_back_exactly
}

# Once node 0's pages are surplus, the kernel calls node 1's free ones surplus too, and keeps them.
test_free_pages_that_the_kernel_kept_are_released() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  use_huge_pages 6 0
  expect 1 dgx-tune rollback
  rm huge/held
  rolls_back_exactly
}

# The count in sysfs includes surplus pages; writing it back would make them permanent.
test_surplus_pages_are_no_baseline() {
  put 2 vm.nr_overcommit_hugepages
  remember
  use_huge_pages 2 0
  expect 0 dgx-tune apply -p "$EVERYTHING"
  rm huge/held
  rolls_back_exactly
}
