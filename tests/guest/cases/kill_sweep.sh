# A fault at every point of a run. Two CPUs give the same kinds of points as four, in less time.
boot --cpus 2

APPLY=(dgx-tune apply -p "$EVERYTHING" --persist)

start() {
  foreign_nccl_conf
  remember
  narrow_snapshot >narrow
}

tune() { "${APPLY[@]}" >/dev/null; }

test_apply_killed_at_every_point() {
  start
  sweep narrow_snapshot 15 empty_run_folder "${APPLY[@]}"
}

test_rollback_killed_at_every_point() {
  start
  sweep narrow_snapshot 15 tune dgx-tune rollback
}

# What is on the disk changes at each fsync, so these are all the states that a cut can leave.
# The kernel's values stay, which also shows that none was written before its baseline was safe.
test_disk_cut_off_at_every_fsync() {
  local syncs point
  start
  small_disk
  files | sort >old
  empty_run_folder
  expect 0 traced "${APPLY[@]}"
  files | sort -u - old >old_or_new
  lose_unsynced_writes
  everything_is_tuned
  rolls_back_exactly

  syncs=$(grep -c '^fsync' trace)
  for ((point = 1; point <= syncs; point++)); do
    sync -f /run/disk
    empty_run_folder
    killed_at fsync $point "${APPLY[@]}"
    lose_unsynced_writes
    no_file_is_half_written
    rolls_back_exactly narrow narrow_snapshot
  done
  unchanged
}
