# More of TuneD's stock profiles against TuneD itself, and one of our own.
boot --systemd --cpus 2 --qemu=-blockdev --qemu=null-co,node-name=disk,read-zeroes=on --qemu=-device --qemu=nvme,serial=lab,drive=disk

# shellcheck source=/dev/null
source /mnt/lib/tuned.sh

test_stock_profiles() {
  start_tuned
  same_as_tuned latency-performance
  tuned_changed swappiness dirty_background_ratio
  same_as_tuned network-latency
  tuned_changed busy_read transparent_hugepage/enabled
  same_as_tuned network-throughput
  tuned_changed tcp_rmem tcp_wmem
  same_as_tuned balanced
  if has_cpufreq; then tuned_changed scaling_governor; fi
  same_as_tuned throughput-performance
  tuned_changed swappiness dirty_ratio
  same_as_tuned virtual-guest
  tuned_changed swappiness dirty_ratio
  same_as_tuned postgresql
  tuned_changed dirty_bytes
}

test_merging_variables_and_operators() {
  start_tuned
  mkdir /etc/tuned/{site,parent}
  # shellcheck disable=SC2016  # The variable is TuneD's.
  printf '%s\n' '[variables]' 'low=3' '[sysctl]' 'vm.swappiness=${low}0' 'vm.stat_interval=7' \
    'vm.max_map_count=>1' '[vm]' 'transparent_hugepage.defrag=never' >/etc/tuned/parent/tuned.conf
  printf '%s\n' '[main]' 'include=-absent; parent, site' '[variables]' 'low=2' \
    '[vm]' 'replace=true' 'transparent_hugepages=madvise # why' \
    '[sysctl]' 'drop=vm.stat_interval' 'net.core.somaxconn=<100' 'vm.page-cluster=1' \
    'net.ipv4.tcp_rmem=8192' '  100000 7000000' \
    '[early]' 'type=sysctl' 'priority=-1' 'vm.page-cluster=2' \
    '[off]' 'type=sysctl' 'enabled=false' 'vm.vfs_cache_pressure=50' \
    '[disk]' 'devices=nvme*' 'readahead=2048 s' \
    '[sysfs]' '/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages=4' \
    "$CPU/cpu*/cpufreq/scaling_max_freq=2000000" >/etc/tuned/site/tuned.conf
  same_as_tuned site
  tuned_changed swappiness somaxconn page-cluster tcp_rmem nr_hugepages read_ahead_kb
}

test_no_key_of_this_kernel_is_called_dead() {
  values /proc/sys | sed 's/:/ = /' >all.conf
  expect 0 dgx-tune profile import all.conf --output p.toml
  says '[0-9]{3} settings imported'
  does_not_say 'dead key'
  expect 0 dgx-tune profile check ./p.toml
}
