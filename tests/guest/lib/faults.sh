# Ways to hurt a run.

# Every call by which a run changes a knob or a file. `?` allows one that an architecture lacks.
CHANGES='write,pwrite64,writev,fsync,fdatasync,ftruncate,renameat2,unlinkat,mkdirat,symlinkat'
CHANGES+=',linkat,fchmod,fchmodat,fchown,fchownat,?renameat,?rename,?unlink,?mkdir,?rmdir,?symlink'

# traced COMMAND..: lists those calls in ./trace.
traced() { strace -y -o trace -e "trace=$CHANGES" "$@"; }

# killed_at CALL N COMMAND..: SIGKILL just before its Nth such call.
killed_at() {
  expect 137 strace -o /dev/null -e "trace=$1" -e "inject=$1:signal=KILL:when=$2" "${@:3}"
}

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
