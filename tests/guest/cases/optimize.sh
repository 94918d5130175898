# The job prints its own speed, since emulated timings mean nothing.

planted_job() {
  install -m 666 /dev/null met
  cat >job <<'END'
swappiness=$(cat /proc/sys/vm/swappiness)
pressure=$(cat /proc/sys/vm/vfs_cache_pressure)
read -r pages </sys/kernel/mm/transparent_hugepage/enabled
echo "$(id -u) $swappiness" >>met
[ "$pressure" != 50 ] || { echo planted failure; exit 3; }
rate=$((1000 + $(wc -l <met) * 7 % 11))
case $pages in *'[never]'*) rate=$((rate + 200)) ;; esac
echo "rate $rate"
END
}

SEARCH=(optimize --seed 1 --runs 24 --metric 'rate ([0-9]+)' --direction higher)

test_a_planted_gain_and_a_planted_failure() {
  planted_job
  profile '[sysctl]' 'vm.swappiness = 33' 'vm.vfs_cache_pressure = 50' \
    '[hugepages]' 'transparent = "never"'
  SUDO_UID=65534 SUDO_GID=65534 expect 0 dgx-tune "${SEARCH[@]}" -p ./p.toml --save best.toml \
    -- sh job
  says 'Confirmed: (19|20)\.[0-9]% faster'
  says 'The job fails with vm.vfs_cache_pressure = 50'
  [[ $(sort -u met) == $'65534 33\n65534 60' ]] || fail "it met: $(<met)"
  unchanged

  expect 0 dgx-tune apply -p ./best.toml --only hugepages.transparent
  holds never "$THP/enabled"
  holds 60 vm.swappiness
  rolls_back_exactly
}

test_a_killed_search_is_rolled_back() {
  # shellcheck disable=SC2016 # the inner shell expands these
  expect 137 dgx-tune optimize --try hugepages.transparent=never --try vm.swappiness=33 \
    -- sh -c '[ "$(cat /proc/sys/vm/swappiness)" != 33 ] || kill -9 $PPID'
  holds 33 vm.swappiness
  rolls_back_exactly
}

test_only_variables_can_be_searched_without_root() {
  # shellcheck disable=SC2016 # the inner shell expands this
  expect 0 as_nobody dgx-tune "${SEARCH[@]}" --try env.THREADS=4,8 -- sh -c 'echo rate 1${THREADS-0}'
  says 'env.THREADS +8'
  expect 2 as_nobody dgx-tune optimize --try vm.swappiness=33 -- true
  says 'needs root'
  unchanged
}
