test_without_root() {
  expect 0 as_nobody dgx-tune plan -p "$EVERYTHING"
  says vm.swappiness
  expect 2 as_nobody dgx-tune apply -p "$EVERYTHING"
  says sudo
  unchanged

  # Root's umask must not lock users out of verify, or out of their variables.
  umask 077
  expect 0 dgx-tune apply -p "$EVERYTHING"
  expect 0 as_nobody dgx-tune verify
  expect 0 as_nobody cat /etc/dgx-tune/env /etc/profile.d/dgx-tune.sh /etc/nccl.conf
  expect 2 as_nobody dgx-tune rollback
  says sudo
  everything_is_tuned
  rolls_back_exactly
}

# in_container UNSHARE_FLAGS COMMAND..: as under Docker, without the host's journal.
in_container() {
  # shellcheck disable=SC2016,SC2086 # the inner shell expands "$@"; the flags are several words
  unshare --mount --pid --fork --mount-proc $1 sh -ec '
    mount --bind -o ro /proc/sys /proc/sys
    mount -o remount,bind,ro /sys
    mount -t tmpfs -o mode=755 tmpfs /var/lib
    mount -t tmpfs -o mode=755 tmpfs /run
    exec "$@"' - "${@:2}"
}

test_apply_in_a_container() {
  expect '1|2' in_container '--net --ipc' dgx-tune apply -p "$EVERYTHING"
  says read-only
  says /sys
  unchanged
}

test_verify_in_a_container() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  expect 2 in_container '--net --ipc' dgx-tune verify -p "$EVERYTHING" --format json
  reports net.ipv4.tcp_rmem unknown
  reports vm.swappiness ok
  expect 0 in_container '' dgx-tune verify -p "$EVERYTHING" --skip env
  put 33 vm.swappiness
  expect 1 in_container '' dgx-tune verify -p "$EVERYTHING" --skip env
  says vm.swappiness
}

test_output_is_not_led_astray_by_another_user() {
  profile '[sysctl]' 'vm.swappiness = 7'
  echo precious >file
  mknod disk b 7 200
  install -d -o nobody theirs
  as_nobody ln -s "$PWD" theirs/folder
  as_nobody ln -s "$PWD/disk" theirs/link
  as_nobody mkfifo theirs/pipe
  touch mounted
  mount --bind file mounted
  for place in theirs/folder/file theirs/pipe disk mounted; do
    expect 2 timeout -s KILL 60 dgx-tune apply -p ./p.toml --output $place
    says 'another user|block device|mount point'
  done
  umount mounted
  holds precious "$PWD/file"
  unchanged
  expect 0 dgx-tune plan -p ./p.toml --output theirs/link
  [[ -f theirs/link && ! -L theirs/link ]] || fail "their link was not replaced"
}

test_a_secret_from_a_private_profile_is_stored_nowhere() {
  profile '[env]' 'HF_TOKEN = "made_up"'
  chmod 600 p.toml
  expect 2 dgx-tune apply -p ./p.toml
  does_not_say made_up
  unchanged
  absent "$STATE"
}

test_what_a_user_cannot_read_is_unknown() {
  profile '[cpu]' 'governor = "performance"' '[sysctl]' 'vm.swappiness = 7'
  expect 0 dgx-tune apply -p ./p.toml
  expect 0 as_nobody dgx-tune verify
  chmod 700 "$CPU/cpufreq"
  expect 2 as_nobody dgx-tune verify
  chmod 755 "$CPU/cpufreq"
  rolls_back_exactly
}
