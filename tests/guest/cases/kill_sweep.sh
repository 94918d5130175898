# A fault at every point of a run. Two CPUs give the same kinds of points as four, in less time.
boot --cpus 2

APPLY=(dgx-tune apply -p "$EVERYTHING" --persist)
POINTS='^(write|pwrite64|writev|fsync|fdatasync|rename|unlink|rmdir|mkdir|symlink)'
CHANGES_MACHINE='^write\([0-9]+</(proc|sys)/|^(rename|unlink).*/etc.* = 0$'

start() {
  foreign_nccl_conf
  remember
  narrow_snapshot >narrow
}

# sweep PREPARE COMMAND..: kills the command before each of its calls in turn, and rolls back.
sweep() {
  local prepare=$1 calls point call first=-1 last
  local -A seen
  shift
  $prepare
  expect 0 traced "$@"
  rolls_back_exactly
  mapfile -t calls < <(grep -E "$POINTS" trace)
  for point in "${!calls[@]}"; do
    [[ ${calls[point]} =~ $CHANGES_MACHINE ]] || continue
    ((first >= 0)) || first=$point
    last=$point
  done
  ((first >= 0 && last - first > 15)) || fail "the trace misses most writes: $(<trace)"

  for point in "${!calls[@]}"; do
    call=${calls[point]%%(*}
    seen[$call]=$((${seen[$call]:-0} + 1))
    $prepare
    echo "point $point of ${#calls[@]}: ${calls[point]}"
    killed_at "$call" "${seen[$call]}" "$@"
    rolls_back_exactly narrow narrow_snapshot
    # Outside this span the run had either not begun or done all its work.
    if ((first < point && point <= last)); then says interrupted; fi
  done
  unchanged
}

# The first run of a boot makes the lock's folder. Each must, or its calls are numbered differently.
empty_run_folder() { rm -rf /run/dgx-tune; }
tune() { "${APPLY[@]}" >/dev/null; }

test_apply_killed_at_every_point() {
  start
  sweep empty_run_folder "${APPLY[@]}"
}

test_rollback_killed_at_every_point() {
  start
  sweep tune dgx-tune rollback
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
