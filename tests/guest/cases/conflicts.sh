test_their_value_is_kept_until_forced() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  put 33 vm.swappiness
  expect 1 dgx-tune rollback --format json
  reports vm.swappiness conflict
  holds 33 vm.swappiness
  holds 20 vm.dirty_ratio
  expect 0 dgx-tune rollback --force
  unchanged
}

test_their_value_becomes_the_baseline_when_overwritten() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  put 33 vm.swappiness
  expect 0 dgx-tune apply
  holds 7 vm.swappiness
  sed -i s/swappiness:60/swappiness:33/ before
  rolls_back_exactly
}

test_their_twin_is_kept() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  put 33 vm.dirty_ratio
  expect 1 dgx-tune rollback
  says conflict
  holds 33 vm.dirty_ratio
  expect 0 dgx-tune rollback --force
  unchanged
}

test_their_edit_of_our_files_is_kept_until_forced() {
  foreign_nccl_conf
  remember
  expect 0 dgx-tune apply -p "$EVERYTHING"
  echo 'export MINE=1' >>/etc/profile.d/dgx-tune.sh
  sed -i s/NCCL_DEBUG=WARN/NCCL_DEBUG=TRACE/ /etc/nccl.conf
  expect 1 dgx-tune rollback --format json
  reports /etc/profile.d/dgx-tune.sh conflict
  reports /etc/nccl.conf conflict
  has_line /etc/profile.d/dgx-tune.sh 'export MINE=1'
  has_line /etc/nccl.conf NCCL_DEBUG=TRACE
  expect 0 dgx-tune rollback --force
  unchanged
}

test_their_lines_in_nccl_conf_are_no_conflict() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  echo NCCL_IB_TC=106 >>/etc/nccl.conf
  expect 0 dgx-tune verify
  expect 0 dgx-tune rollback
  holds NCCL_IB_TC=106 /etc/nccl.conf
}

test_another_machines_journal_is_not_replayed() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  printf '%032d\n' 2 >/etc/machine-id
  remember
  cp "$STATE/journal.json" .
  expect 2 dgx-tune rollback
  says '--forget|--force'
  expect 2 dgx-tune apply -p generic
  unchanged
  cmp journal.json "$STATE/journal.json"
}
