# Swap, and the floor with the distribution's earlyoom.
boot --systemd --cpus 2 --memory 1

UNITS=/etc/systemd/system

swap_areas() { awk 'NR > 1 { print $1, $5 }' /proc/swaps | sort; }

# add_swap FILE SIZE [SWAPON_OPTION..]
add_swap() {
  fallocate -l "$2" "$1"
  chmod 600 "$1"
  mkswap -q "$1"
  swapon "${@:3}" "$1"
}

# mib FIELD: its value in /proc/meminfo.
mib() { awk -v field="$1:" '$1 == field { print int($2 / 1024) }' /proc/meminfo; }

# A dd that writes to ./stalled waits there, with its whole block in memory.
open_stalled_pipe() {
  mkfifo -m 666 stalled
  exec 3<>stalled
}

test_swap_comes_back_with_its_priorities_and_its_discard() {
  trap 'swapoff -a' EXIT
  add_swap '/opt/b c' 1M
  add_swap /opt/a 1M
  add_swap /opt/d 1M
  add_swap /opt/z 1M --priority 5
  modprobe zram
  put 1M /sys/block/zram0/disksize
  mkswap -q /dev/zram0
  swapon --priority 100 /dev/zram0
  echo '/opt/z none swap noauto,discard=once' >>/etc/fstab
  swap_areas >areas
  has_line areas '/opt/a -3'
  remember
  profile '[memory]' 'swap = false'
  expect 0 dgx-tune apply -p ./p.toml
  expect 0 dgx-tune apply -p ./p.toml
  [[ ! $(swap_areas) ]] || fail "still on: $(swap_areas)"
  expect 0 dgx-tune verify
  expect 0 "${STRACE[@]}" -e trace=swapon dgx-tune rollback
  says '"/opt/z", SWAP_FLAG_PREFER.SWAP_FLAG_DISCARD.SWAP_FLAG_DISCARD_ONCE.5'
  unchanged areas swap_areas
  unchanged

  killed_at swapoff 2 dgx-tune apply -p ./p.toml
  rolls_back_exactly areas swap_areas
  expect 0 dgx-tune apply -p ./p.toml
  killed_at swapon 2 dgx-tune rollback
  rolls_back_exactly areas swap_areas
}

test_a_containers_own_list_is_unknown() {
  profile '[memory]' 'swap = false'
  head -1 /proc/swaps >list
  expect 2 unshare --mount sh -c 'mount --bind list /proc/swaps; dgx-tune verify -p ./p.toml'
  says "container's own"
}

# squeeze_to MIB: grows the pool. That frees pages which each CPU had kept, so it takes some rounds.
squeeze_to() {
  local spare=$(($(mib MemAvailable) - $1))
  ((spare > 2)) || return 0
  put $(($(</proc/sys/vm/nr_hugepages) + spare / 2)) vm.nr_hugepages
  return 1
}

# Unlike a memory limit, this cannot kill it. The write fails if it frees less than it was asked.
swap_out_the_holder() {
  echo 96M >/sys/fs/cgroup/system.slice/holder.service/memory.reclaim || true
  (($(mib SwapTotal) - $(mib SwapFree) > 64))
}

# interrupted_swapoff SIGNAL CODE
interrupted_swapoff() {
  expect "$2" strace -o /dev/null -e trace=swapoff -e "inject=swapoff:signal=$1:when=1" \
    dgx-tune apply -p ./p.toml
  [[ $(swap_areas) == '/opt/large -2' ]] || fail "not as it was: $(swap_areas)"
}

test_swap_stays_on_if_its_pages_would_not_fit_or_a_signal_comes() {
  trap 'put 0 vm.nr_hugepages; systemctl stop holder; swapoff -a' EXIT
  profile '[memory]' 'swap = false'
  add_swap /opt/large 128M
  # These pages are pushed out, and the pool then takes the memory that they need.
  # They are random, since far fewer zeroed pages reach the swap file.
  open_stalled_pipe
  systemd-run -q --unit holder dd if=/dev/urandom of="$PWD/stalled" bs=96M count=1 iflag=fullblock
  read -r -d '' -t 120 -u 3
  eventually swap_out_the_holder
  eventually squeeze_to 70
  cat /proc/swaps
  expect 2 dgx-tune apply -p ./p.toml
  put 0 vm.nr_hugepages
  says 'swapped out and would not fit'
  interrupted_swapoff KILL 137
  interrupted_swapoff TERM 1
  says 'a signal stopped the apply, so it was all undone'
  expect 0 dgx-tune apply -p ./p.toml
  systemctl is-active holder
  expect 0 dgx-tune rollback
  [[ $(swap_areas) == '/opt/large -2' ]] || fail "not back: $(swap_areas)"
}

set_the_floor() {
  add_swap /opt/spare 128M
  mkdir -p $UNITS/multi-user.target.wants
  ln -s /lib/systemd/system/earlyoom.service $UNITS/multi-user.target.wants
  systemctl start earlyoom
  remember
  profile '[memory]' "floor = \"$(($(mib MemAvailable) - 250))MiB\"" \
    'protect = ["sshd", "my dd++ 1.0 and more"]'
  expect 0 dgx-tune apply -p ./p.toml
  says 'systemctl restart earlyoom'
  expect 1 dgx-tune verify
  systemctl restart earlyoom
  eventually dgx-tune verify
}

# hog MIB COMMAND..: a dd that holds so much memory until a signal ends it. Sets REPLY to its pid.
hog() {
  "${@:2}" if=/dev/zero of=stalled bs="$1M" count=1 3>&- &
  REPLY=$!
}

holds_mib() { (($(awk '$1 == "RssAnon:" { print $2 }' "/proc/$2/status") >= $1 * 1024)); }
has_ended() { ! kill -0 "$1" 2>/dev/null; }

ends_by_term() {
  local code=0
  eventually has_ended "$1"
  wait "$1" || code=$?
  ((code == 143)) || fail "process $1 ended with $code, and not by TERM"
}

run_out_of_memory() {
  local marked protected greedy
  open_stalled_pipe
  cp /bin/dd '/opt/my dd++ 1.0 and more'
  hog 1 as_job
  marked=$REPLY
  hog 160 '/opt/my dd++ 1.0 and more'
  protected=$REPLY
  eventually holds_mib 1 "$marked"
  eventually holds_mib 160 "$protected"
  holds 1000 "/proc/$marked/oom_score_adj"
  hog 155 dd
  greedy=$REPLY

  ends_by_term "$marked"
  ends_by_term "$greedy"
  (($(mib SwapFree) > 100)) || fail "swap was not free"
  kill "$protected" || fail "the protected process was killed"
  expect 0 journalctl -u earlyoom
  says "SIGTERM to process $marked .*SIGTERM to process $greedy "
}

as_job() { exec setpriv --reuid=65534 --regid=65534 --clear-groups dgx-tune run -- dd "$@"; }

test_earlyoom_ends_the_marked_job_and_then_the_hog_while_swap_is_free() {
  trap 'systemctl stop earlyoom; swapoff -a' EXIT
  set_the_floor
  run_out_of_memory
  expect 0 dgx-tune rollback --format json
  reports /etc/default/earlyoom awaits_restart
  systemctl restart earlyoom
  rolls_back_exactly
  does_not_say earlyoom
}
