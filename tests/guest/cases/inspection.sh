# finds CHECK STATUS: in the JSON of the last doctor.
finds() { says "\"name\": \"$1\",[[:space:]]+\"status\": \"$2\""; }

test_inspect_agrees_with_the_kernel() {
  expect 0 as_nobody dgx-tune inspect --format json
  grep -qF "$(uname -r)" <<<"$output"
  expect 0 jq -c '[.cpu.nodes[].cpus], [.cpu.core_types[] | .cpus, .max_mhz]' <<<"$output"
  says '\["0-1","2-3"].\["2-3",3900,"0-1",2800]'
  unchanged
}

test_doctor_reads_the_kernel_log_only_as_root() {
  expect 0 dgx-tune doctor
  expect 0 as_nobody dgx-tune doctor
  unchanged

  gpus_on_nodes 0
  put 1 kernel.dmesg_restrict
  echo 'NVRM: Xid (PCI:0000:01:00): 79, pid=1, GPU has fallen off the bus.' >/dev/kmsg
  expect 1 dgx-tune doctor --format json
  finds log.xid fail
  says 'Xid 79 on 0000:01:00'
  expect '1|2' as_nobody dgx-tune doctor --format json
  finds log.xid not_checked
  says sudo
}

# The page cache, in MiB.
cached() { awk '$1 == "Cached:" { print int($2 / 1024) }' /proc/meminfo; }

test_reclaim_drops_even_a_freshly_written_file() {
  head -c 64M /dev/zero >model
  expect 2 as_nobody dgx-tune reclaim
  says sudo
  local full
  full=$(cached)
  expect 0 dgx-tune reclaim
  (($(cached) <= full - 64)) || fail "the cache went from $full to $(cached) MiB"
  unchanged
  absent "$STATE"
}
