# Emulated timings mean nothing, so none is judged here.

test_a_against_b() {
  profile '[sysctl]' 'vm.swappiness = 33'
  expect 0 dgx-tune apply -p ./p.toml
  snapshot >applied
  install -m 666 /dev/null met

  # shellcheck disable=SC2016 # the inner shell expands these
  SUDO_UID=65534 SUDO_GID=65534 expect 0 dgx-tune bench --ab -p "$EVERYTHING" --rounds 2 \
    --metric '[0-9]+' --direction lower -- sh -ec '
      swappiness=$(cat /proc/sys/vm/swappiness)
      echo "$(id -u) $(id -G) $swappiness ${NCCL_PXN_DISABLE-unset}" >>met
      echo "$swappiness" >/proc/self/fd/2'
  says 'metric: faster'
  [[ $(sort -u met) == $'65534 65534 60 unset\n65534 65534 7 1' ]] || fail "it met: $(<met)"
  unchanged applied
  rolls_back_exactly
}

test_latency_on_huge_pages() {
  put 2 "$(pool 0 2048)"
  put madvise "$THP/enabled"
  remember
  expect 0 as_nobody dgx-tune bench --probe latency --buffer 8MiB
  says 'base_pages +[0-9.]+ ns +8 MiB on 4 KiB pages'
  says 'thp +[0-9.]+ ns +8 MiB, [0-9]+% on THP'
  says 'pool_2MiB +[0-9.]+ ns +4 MiB on 2 MiB pages'
  unchanged
}
