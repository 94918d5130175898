# A kill at every point of a run that sets each kind of [devices] that can be undone.
boot --cpus 2

devices() {
  values /sys/class/net/rdma0/mtu /proc/sys/net/ipv6/conf/rdma0/mtu /sys/block/nvme0n1/queue/read_ahead_kb \
    /sys/bus/pci/devices/*/power/control
  echo /dev/hugepages* /etc/security/limits.d/{,.}*
  grep hugetlbfs /proc/mounts || true
}

start() {
  local disk
  rdma_interfaces rdma0
  disk=$(realpath /sys/block/vda)
  mount -t tmpfs tmpfs /sys/block
  ln -s "$disk" /sys/block/nvme0n1
  put auto /sys/bus/pci/devices/*/power/control
  profile '[devices]' 'hugetlbfs = "2MiB"' 'rdma_mtu = 9000' 'nvme_read_ahead = "4MiB"' \
    'pci_runtime_pm = false' 'limits.memlock = "unlimited"'
  remember
  tune
  holds 9000 /sys/class/net/rdma0/mtu
  holds 4096 /sys/block/nvme0n1/queue/read_ahead_kb
  rolls_back_exactly
}

tune() { dgx-tune apply -p ./p.toml >/dev/null; }

test_apply_and_rollback_killed_at_every_point() {
  start
  sweep devices 8 empty_run_folder dgx-tune apply -p ./p.toml
  sweep devices 8 tune dgx-tune rollback
}
