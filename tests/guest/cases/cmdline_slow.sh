# Kills, a full /boot and power cuts, with real GRUB. Each test goes on from the one before.

only_on_amd64
source /mnt/lib/grub.sh

APPLY=(dgx-tune apply -p ./p.toml)

grub_cfg_is_old_or_new() {
  cmp -s "$GRUB_CFG" old.cfg || cmp -s "$GRUB_CFG" new.cfg || fail "grub.cfg is half written"
}

# Lists the calls of dgx-tune itself in ./trace. Its programs have calls of their own.
own_calls() { strace -y -o trace -e "trace=$CHANGES,syncfs" "$@"; }

# Leaves grub-mkconfig untraced, and so as fast as it can be.
killed_before() {
  expect 137 strace -o /dev/null -e "trace=$1" -e "inject=$1:signal=KILL:when=$2" "${@:3}"
}

# kill_everywhere PREPARE COMMAND..
kill_everywhere() {
  local prepare=$1 calls line call
  local -A seen
  shift
  $prepare
  expect 0 own_calls "$@"
  rolls_back_exactly first boot_files
  mapfile -t calls < <(grep -E '^(write|rename|unlink|mkdir|rmdir|syncfs)' trace)
  [[ ${calls[*]} == *'"grub.cfg") = 0'* ]] || fail "the trace lacks grub.cfg: $(<trace)"
  for line in "${calls[@]}"; do
    call=${line%%(*}
    seen[$call]=$((${seen[$call]:-0} + 1))
    # A call that fails changes nothing, and neither does the report.
    [[ $line != *' = -1 '* && $line != 'write('[12]'<'* ]] || continue
    $prepare
    echo "before $line"
    killed_before "$call" "${seen[$call]}" "$@"
    grub_cfg_is_old_or_new
    rolls_back_exactly first boot_files
  done
}

applied() {
  empty_run_folder
  expect 0 "${APPLY[@]}"
}

boot --grub --cpus 2

test_a_full_boot_leaves_grub_cfg_whole() {
  cp /proc/cmdline first_cmdline
  # They add nothing to the menu here, and take half of each run.
  chmod -x /etc/grub.d/{05_debian_theme,20_linux_xen,30_*}
  update-grub
  boot_files >first
  cp "$GRUB_CFG" old.cfg
  profile '[cmdline]' 'skew_tick = 1'

  mount -t tmpfs -o size=8k tmpfs /boot/grub
  cp old.cfg "$GRUB_CFG"
  expect 1 "${APPLY[@]}"
  says 'no space'
  cmp old.cfg "$GRUB_CFG"
  absent "$DROP_IN"

  mount -o remount,size=16k /boot/grub
  applied
  cp "$GRUB_CFG" new.cfg
  mount -o remount,size=8k /boot/grub
  expect 1 dgx-tune rollback --format json
  reports "$DROP_IN" pending
  cmp new.cfg "$GRUB_CFG"
  mount -o remount,size=16k /boot/grub
  expect 0 dgx-tune rollback
  cmp old.cfg "$GRUB_CFG"
  umount /boot/grub
}

test_a_syntax_error_of_someone_elses_fails_the_apply() {
  printf '#!/bin/sh\necho "if true {"\n' >/etc/grub.d/50_broken
  chmod +x /etc/grub.d/50_broken
  expect 1 "${APPLY[@]}"
  says 'grub-script-check refuses'
  rm /etc/grub.d/50_broken
  unchanged first boot_files
}

no_grub_mkconfig_runs() { ! pgrep -f /usr/sbin/grub-mkconfig; }

test_an_orphaned_grub_mkconfig_does_no_harm() {
  printf '#!/bin/sh\ntouch /run/waiting\nuntil [ -e /run/go ]; do sleep 1; done\n' \
    >/etc/grub.d/50_waits
  chmod +x /etc/grub.d/50_waits
  "${APPLY[@]}" &
  eventually test -e /run/waiting
  kill -KILL $!
  expect 0 dgx-tune rollback
  expect 0 pgrep -f /usr/sbin/grub-mkconfig
  touch /run/go
  eventually no_grub_mkconfig_runs
  rm /etc/grub.d/50_waits
  unchanged first boot_files
}

test_apply_is_killed_at_each_write() { kill_everywhere empty_run_folder "${APPLY[@]}"; }

boot --grub --cpus 2

test_rollback_is_killed_at_each_write() {
  boots_with ''
  kill_everywhere applied dgx-tune rollback
}

boot --grub --cpus 2

# The new grub.cfg is written, and not yet renamed.
test_the_power_fails_during_apply() {
  boots_with ''
  empty_run_folder
  expect 0 own_calls "${APPLY[@]}"
  rolls_back_exactly first boot_files
  [[ $(grep ^rename trace | grep -n /boot/grub) =~ ^([0-9]+):([a-z0-9]+) ]]
  empty_run_folder
  killed_before "${BASH_REMATCH[2]}" "${BASH_REMATCH[1]}" "${APPLY[@]}"
  sync first first_cmdline p.toml
  power_cut
}

boot --grub --cpus 2

test_the_old_file_boots_and_the_next_apply_finishes() {
  boots_with ''
  expect 1 dgx-tune verify -p ./p.toml --format json
  reports "$DROP_IN" drift
  applied
}

boot --grub --cpus 2

test_the_new_file_boots_and_rolls_back() {
  boots_with skew_tick=1
  expect 0 dgx-tune verify
  rolls_back_exactly first boot_files
}
