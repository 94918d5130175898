# TuneD's stock profiles, imported, against TuneD itself. import_slow.sh has more of them.
boot --systemd --cpus 2 --qemu=-blockdev --qemu=null-co,node-name=disk,read-zeroes=on --qemu=-device --qemu=nvme,serial=lab,drive=disk

# shellcheck source=/dev/null
source /mnt/lib/tuned.sh

test_stock_profiles() {
  start_tuned
  same_as_tuned accelerator-performance
  tuned_changed swappiness dirty_ratio nvme0n1/queue/read_ahead_kb
  if has_cpufreq; then tuned_changed scaling_governor state2/disable; fi
  same_as_tuned hpc-compute
  tuned_changed swappiness min_free_kbytes zone_reclaim_mode busy_poll
}
