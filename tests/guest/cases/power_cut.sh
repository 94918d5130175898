# One machine that loses power twice. Each test goes on from the one before.

boot --cpus 2

test_during_apply() {
  foreign_nccl_conf
  files | sort >old
  expect 0 traced dgx-tune apply -p "$EVERYTHING"
  files | sort >new
  sort -u old new >old_or_new
  expect 0 dgx-tune rollback
  local last_file
  last_file=$(grep '^rename' trace | grep -n /etc | tail -n 1)
  [[ $last_file =~ ^([0-9]+):([a-z0-9]+) ]]
  sync
  killed_at "${BASH_REMATCH[2]}" "${BASH_REMATCH[1]}" dgx-tune apply -p "$EVERYTHING"
  power_cut
}

boot --cpus 2

sorted_files() { files | sort; }

test_the_cut_apply_rolls_back() {
  no_file_is_half_written
  [[ $(sorted_files) != "$(<old)" ]] || fail "the cut came before any file changed"
  expect '0|1' dgx-tune status
  says interrupted
  rolls_back_exactly old sorted_files
}

test_just_after_apply() {
  sync
  expect 0 dgx-tune apply -p "$EVERYTHING"
  power_cut
}

boot --cpus 2

test_the_finished_apply_is_whole() {
  unchanged new sorted_files
  expect 0 dgx-tune status
  does_not_say interrupted
}

test_verify_explains_drift_after_a_reboot() {
  holds 60 vm.swappiness
  expect 1 dgx-tune verify
  says 'reboot|restart'
  says --persist
}

test_the_last_boots_values_are_not_restored() {
  put 33 vm.swappiness
  knobs >kernel
  rolls_back_exactly old sorted_files
  unchanged kernel knobs
}
