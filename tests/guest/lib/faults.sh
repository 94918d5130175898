# Ways to hurt a run.

# Every call by which a run changes a knob or a file. `?` allows one that an architecture lacks.
CHANGES='write,pwrite64,writev,fsync,fdatasync,ftruncate,renameat2,unlinkat,mkdirat,symlinkat'
CHANGES+=',linkat,fchmod,fchmodat,fchown,fchownat,?renameat,?rename,?unlink,?mkdir,?rmdir,?symlink'
CHANGES+=',mount,umount2'

# Stops only at the calls that it traces, which is ten times as fast under emulation.
STRACE=(strace -f --seccomp-bpf)

# traced COMMAND..: lists those calls in ./trace.
traced() {
  local code=0
  "${STRACE[@]}" -y -o trace -e "trace=$CHANGES" "$@" || code=$?
  sed -i 's/^[0-9]* *//' trace
  return $code
}

# killed_at CALL N COMMAND..: SIGKILL just before its Nth such call. strace cannot inject a signal
# under seccomp, so it holds the call at its start, and the kill comes from here.
killed_at() {
  local pid tracer call code=0
  [[ -p /run/calls ]] || mkfifo /run/calls
  "${STRACE[@]}" -D -o /run/calls -e "trace=$1" -e raw=all -e signal=none \
    -e "inject=$1:delay_enter=600s:when=$2" "${@:3}" >/dev/null 2>&1 &
  pid=$!
  {
    for ((call = 1; call <= $2; call++)); do
      # A call's line begins when the call does, and ends when it returns.
      ((call == 1)) || read -r
      read -r -d '(' || fail "no $1 number $call"
    done
    [[ $(</proc/$pid/status) =~ TracerPid:[[:space:]]*([1-9][0-9]*) ]]
    tracer=${BASH_REMATCH[1]}
    kill -KILL $pid "$tracer"
  } </run/calls
  wait $pid 2>/dev/null || code=$?
  ((code == 137)) || fail "exit $code, not a kill at $1 number $2"
}

POINTS='^(write|pwrite64|writev|fsync|fdatasync|rename|unlink|rmdir|mkdir|symlink|mount|umount)'
CHANGES_MACHINE='^write\([0-9]+</(proc|sys)/|^(rename|unlink).*/etc.* = 0$|^u?mount'

# sweep JUDGE SPAN PREPARE COMMAND..: kills the command before each of its calls in turn, and rolls back.
# JUDGE is a snapshot function that is quick enough to run after each.
# The first and the last change to the machine must be more than SPAN calls apart.
sweep() {
  local judge=$1 span=$2 prepare=$3 calls point call first=-1 last
  local -A seen
  shift 3
  $judge >swept
  $prepare
  expect 0 traced "$@"
  rolls_back_exactly
  mapfile -t calls < <(grep -E "$POINTS" trace)
  for point in "${!calls[@]}"; do
    [[ ${calls[point]} =~ $CHANGES_MACHINE ]] || continue
    ((first >= 0)) || first=$point
    last=$point
  done
  ((first >= 0 && last - first > span)) || fail "the trace misses most writes: $(<trace)"

  for point in "${!calls[@]}"; do
    call=${calls[point]%%(*}
    seen[$call]=$((${seen[$call]:-0} + 1))
    $prepare
    echo "point $point of ${#calls[@]}: ${calls[point]}"
    killed_at "$call" "${seen[$call]}" "$@"
    rolls_back_exactly swept "$judge"
    # Outside this span the run had either not begun or done all its work.
    if ((first < point && point <= last)); then says interrupted; fi
  done
  unchanged
}

# The first run of a boot makes the lock's folder. Each must, or its calls are numbered differently.
empty_run_folder() { rm -rf /run/dgx-tune; }

# A knob that everything.toml writes after some of its others, and before the rest.
MIDWAY=/proc/sys/vm/swappiness

# signal_midway SIGNAL COMMAND..: replaces the shell, so that $! is the command's own pid.
signal_midway() {
  exec strace -D -o /dev/null -P $MIDWAY -e trace=write -e "inject=write:signal=$1:when=1" "${@:2}"
}

read_only() { mount --bind -o ro "$1" "$1"; }

DISK=/run/disk.img

# Moves /etc and /var/lib to a small ext4 disk that writes only what is synced, when it is synced.
small_disk() {
  modprobe loop
  mkdir -p seed/lib /run/disk
  cp -a /etc seed
  rm -f $DISK
  mke2fs -q -t ext4 -m 0 -b 1024 -d seed $DISK 4M
  mount_disk
}

mount_disk() {
  mount -o loop,noauto_da_alloc,commit=600 $DISK /run/disk
  mount --bind /run/disk/etc /etc
  mount --bind /run/disk/lib /var/lib
}

fill_disk() {
  dd if=/dev/zero of=/run/disk/filler bs=64k 2>/dev/null || true
  sync -f /run/disk
  # Delayed allocation hands back the blocks that it had reserved.
  expect 1 dd if=/dev/zero of=/run/disk/crumbs bs=1k oflag=sync
  says 'no space'
}

# Drops all that has not reached the small disk, as a power cut would.
lose_unsynced_writes() {
  cp $DISK $DISK.cut
  umount /etc /var/lib /run/disk
  mv $DISK.cut $DISK
  mount_disk
}

# Ends the test as passed and the boot with it, syncing nothing.
power_cut() {
  echo "0 $SECONDS" >"$RESULT.verdict"
  echo o >/proc/sysrq-trigger
  sleep infinity
}
