# A machine that the package of 0.1.0 has tuned, upgraded to this one. Each test goes on from the
# one before.

only_on_amd64
source /mnt/lib/dpkg.sh

LIMITS=/etc/security/limits.d

is_tuned() {
  holds 0 kernel.numa_balancing
  holds madvise "$THP/enabled"
  holds 4 "$(pool 0 2048)" "$(pool 1 2048)"
  holds 7 vm.swappiness
  holds 268435456 vm.dirty_bytes
  has_line /etc/dgx-tune/env NCCL_PXN_DISABLE=1
  has_line /etc/nccl.conf NCCL_DEBUG=WARN
  expect 0 env -i bash -lc 'printenv PYTORCH_CUDA_ALLOC_CONF'
  says '^expandable_segments:True$'
  has_line /etc/nccl.conf NCCL_IB_HCA=mlx5
  expect 0 runuser -u nobody -- bash -c 'ulimit -l; ulimit -n'
  says $'^unlimited\n65536$'
}

# Takes the options of `apply`.
tune_with_the_first_release() {
  expect 0 dpkg --install "$(deb 0.1.0)"
  expect 0 dgx-tune apply --persist "$@"
  expect 0 dgx-tune verify
}

upgrade() {
  cp "$JOURNAL" journal
  snapshot >tuned
  expect 0 dpkg --install "$(deb 1)"
  says 'over \(0\.1\.0\)'
  does_not_say warning
  cmp /usr/bin/dgx-tune /mnt/bin/dgx-tune
  cmp "$JOURNAL" journal
  unchanged tuned
}

removal_gives_back_the_untuned_machine() {
  expect 0 dpkg --remove dgx-tune
  unchanged
  absent "$STATE"
  absent /usr/bin/dgx-tune
}

boot --systemd --cpus 2

test_removal_right_after_the_upgrade() {
  prepare_dpkg
  foreign_nccl_conf
  # The guest's packages were never configured, and a login needs this file.
  : >/etc/pam.d/other
  # Not everything.toml, which may gain keys that 0.1.0 lacks.
  profile '[numa]' 'balancing = false' 'zone_reclaim_mode = 1' \
    '[hugepages]' 'transparent = "madvise"' 'pools = { "2MiB" = 8 }' \
    '[sysctl]' 'vm.swappiness = 7' 'vm.dirty_bytes = 268435456' \
    'vm.max_map_count = { at_least = 2097152 }' \
    '[devices.limits]' 'memlock = "unlimited"' 'nofile = 65536' \
    '[env]' 'PYTORCH_CUDA_ALLOC_CONF = "expandable_segments:True"' 'NCCL_DEBUG = "WARN"' \
    'NCCL_PXN_DISABLE = { value = 1, scope = "job" }'
  remember
  tune_with_the_first_release -p ./p.toml
  is_tuned
  upgrade
  removal_gives_back_the_untuned_machine
}

test_an_apply_after_the_upgrade_moves_the_limits() {
  tune_with_the_first_release -p ./p.toml
  upgrade
  expect 0 dgx-tune apply
  absent $LIMITS/99-dgx-tune.conf
  is_tuned
  expect 0 dgx-tune verify
  removal_gives_back_the_untuned_machine
}

test_a_built_in_profile_that_has_changed_since_still_verifies() {
  tune_with_the_first_release -p dgx-spark
  upgrade
  expect 0 dgx-tune verify
  removal_gives_back_the_untuned_machine
}

test_verify_passes_with_no_new_apply() {
  tune_with_the_first_release -p ./p.toml
  upgrade
  is_tuned
  expect 0 dgx-tune verify
  expect 0 as_nobody dgx-tune verify
}

boot --systemd --cpus 2

test_the_unit_of_the_first_release_tunes_at_boot() {
  eventually systemctl --quiet is-active dgx-tune
  is_tuned
  expect 0 dgx-tune verify
  expect 0 as_nobody dgx-tune verify
}

# The kernel derives many sysctls from the memory that it finds, which differs from boot to boot.
# Those that the profile does not reach are held against this boot, and the rest against the first.
test_removal_after_a_reboot() {
  local reached='kernel/numa_balancing:|vm/(zone_reclaim|swappiness|dirty_|max_map|nr_hugepages)'
  {
    grep -v ^/proc/sys/ before
    grep -E "^/proc/sys/($reached)" before
    values /proc/sys | grep -vE "^/proc/sys/($reached)"
  } | sort >expected
  mv expected before
  removal_gives_back_the_untuned_machine
}
