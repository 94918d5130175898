# Our files after an editor has been there, or after their journal has been given up.

SHELL_FILE=/etc/profile.d/dgx-tune.sh

tune() {
  foreign_nccl_conf
  remember
  profile '[env]' 'NCCL_DEBUG = "WARN"' 'MODEL_CACHE = "/data"' '[devices]' 'limits.memlock = "unlimited"'
  expect 0 dgx-tune apply -p ./p.toml
}

# Copies of edits and a forgotten journal stay for good.
is_back_but_for_copies() {
  absent "$STATE/journal.json"
  rm -rf "$STATE"
  unchanged
}

test_an_edit_is_copied_and_is_no_baseline() {
  tune
  echo '# reviewed' >>$SHELL_FILE
  expect 0 dgx-tune apply
  expect 0 dgx-tune rollback
  has_line "$STATE"/edits/dgx-tune.sh.* '# reviewed'
  is_back_but_for_copies
}

test_a_block_is_found_behind_a_byte_order_mark() {
  tune
  sed -i '1s/^/\xef\xbb\xbf/' /etc/nccl.conf
  rolls_back_exactly
}

test_a_block_is_found_without_its_markers() {
  tune
  sed -i '/^# \(BEGIN\|END\) dgx-tune/d' /etc/nccl.conf
  expect 1 dgx-tune rollback
  has_line /etc/nccl.conf NCCL_DEBUG=WARN
  expect 0 dgx-tune rollback --force
  is_back_but_for_copies
}

test_files_that_outlived_their_journal_still_go() {
  tune
  expect 0 dgx-tune rollback --forget
  expect 0 dgx-tune apply -p ./p.toml
  expect 0 dgx-tune rollback
  # Only the forgotten journal knew that we made this folder, so it stays, empty.
  rmdir /etc/dgx-tune
  is_back_but_for_copies
}
