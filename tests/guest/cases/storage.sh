# NVMe interrupt coalescing on QEMU's controller, and read-ahead on a share of the guest's own.
also_on_amd64
boot --cpus 2 --qemu=-device --qemu=nvme,serial=lab --qemu=-device --qemu=pcie-root-port,chassis=1

TRACING=/sys/kernel/tracing

test_acs_is_refused_in_a_vm() {
  expect 2 dgx-tune apply --set devices.acs_redirect=false
  says 'this is a virtual machine'
  unchanged
}

controller_is_live() { grep -qs live /sys/class/nvme/nvme0/state; }

# The distinct commands for feature 8 that the driver has been given since the last call. Where
# nvme-cli names all namespaces, we name none, as the driver does.
feature_commands() {
  sed -nE '/fid=0x8/ { s/.*nsid=[0-9]+, //; p }' $TRACING/trace | sort -u
  : >$TRACING/trace
}

# QEMU's controller shows the feature and will not change it, so the commands are the evidence.
test_nvme_commands_are_those_of_nvme_cli() {
  modprobe nvme
  eventually controller_is_live
  mount -t tracefs tracefs $TRACING
  put 1 $TRACING/events/nvme/nvme_setup_cmd/enable
  remember
  expect 0 nvme get-feature /dev/nvme0 -f 8
  expect 1 nvme set-feature /dev/nvme0 -f 8 -v 0x107
  feature_commands >theirs
  grep 'nvme_admin_set_features fid=0x8, sv=0x0, cdw11=0x107' theirs

  profile '[devices]' 'nvme_interrupt_coalescing = true'
  expect 1 dgx-tune apply -p ./p.toml
  says 'not changeable'
  unchanged theirs feature_commands
  absent "$STATE"

  profile '[devices]' 'nvme_interrupt_coalescing = false'
  expect 0 dgx-tune verify -p ./p.toml --format json
  reports devices.nvme_interrupt_coalescing ok
  expect 2 as_nobody dgx-tune verify -p ./p.toml
  says 'only root'
}

# The server listens only in this guest, which has no network device.
serve() {
  profile '[devices]' 'nfs_read_ahead = "15MiB"'
  mkdir -p /srv/{export,share,other}
  ip link set lo up
  modprobe nfsd
  mount -t nfsd nfsd /proc/fs/nfsd
  mount -t tmpfs tmpfs /srv/export
  touch /etc/exports
  exportfs -o rw,fsid=0,insecure,no_root_squash 127.0.0.1:/srv/export
  rpc.mountd -N 2 -N 3
  rpc.nfsd -N 3 1
}

# mount_share FOLDER: sets $read_ahead to the share's knob.
mount_share() {
  mount -t nfs4 -o nosharecache 127.0.0.1:/ "$1"
  read_ahead=/sys/class/bdi/$(mountpoint -d "$1")/read_ahead_kb
}

test_nfs_read_ahead() {
  local kept reused
  serve
  mount_share /srv/share
  kept=$read_ahead
  put 512 "$kept"
  mount_share /srv/other
  reused=$read_ahead
  remember
  expect 0 dgx-tune apply -p ./p.toml
  says /srv/share
  holds 15360 "$kept" "$reused"

  # The same export comes back in the same place, under the same number, and someone tunes it.
  umount /srv/other
  eventually test ! -e "$reused"
  mount_share /srv/other
  [[ $read_ahead == "$reused" ]] || fail "the number was not reused"
  put 15360 "$reused"

  # Any call on a share would now wait for ever.
  ip link set lo down
  expect 137 timeout -s KILL 1 stat -f /srv/share
  expect 0 timeout -s KILL 60 dgx-tune verify
  expect 0 timeout -s KILL 60 dgx-tune rollback
  ip link set lo up
  absent "$STATE"
  holds 512 "$kept"
  holds 15360 "$reused"
}
