test_apply_on_a_full_disk() {
  small_disk
  fill_disk
  expect '1|2' dgx-tune apply -p "$EVERYTHING"
  says 'space|full'
  unchanged
}

test_apply_with_read_only_var() {
  read_only /var
  expect '1|2' dgx-tune apply -p "$EVERYTHING"
  says read-only
  unchanged
}

test_apply_with_read_only_etc() {
  read_only /etc
  expect '1|2' dgx-tune apply -p "$EVERYTHING"
  says read-only
  unchanged
  umount /etc
  rolls_back_exactly
}

# rollback_despite FAULT CURE: kernel values come back at once, files once the disk is well.
rollback_despite() {
  knobs >kernel
  remember
  expect 0 dgx-tune apply -p "$EVERYTHING"
  $1
  expect '0|1|2' dgx-tune rollback
  unchanged kernel knobs
  $2
  rolls_back_exactly
}

test_rollback_on_a_full_disk() {
  foreign_nccl_conf
  small_disk
  rollback_despite fill_disk 'rm /run/disk/filler'
}

test_rollback_with_read_only_var() { rollback_despite 'read_only /var' 'umount /var'; }
test_rollback_with_read_only_etc() { rollback_despite 'read_only /etc' 'umount /etc'; }
