# A kill at every point of a run that sets ACS redirect and NFS read-ahead, in the guest of acs.sh.
only_on_amd64
boot --cpus 2 --append 'intel_iommu=on iommu=pt lsm=lockdown' --qemu=-cpu --qemu=qemu64,-hypervisor --qemu=-smbios --qemu=type=1,manufacturer=Acme,product=Server --qemu=-device --qemu=intel-iommu --qemu=-device --qemu=pcie-root-port,addr=10,chassis=1 --qemu=-device --qemu=pcie-root-port,addr=11,chassis=2

# shellcheck source=/dev/null
source /mnt/cases/acs.sh
# shellcheck source=/dev/null
source /mnt/cases/storage.sh
CHANGES_MACHINE+='|^pwrite64'

devices() { ports && values /sys/class/bdi/*/read_ahead_kb; }

test_apply_and_rollback_killed_at_every_point() {
  serve
  mount_share /srv/share
  profile '[devices]' 'acs_redirect = false' 'nfs_read_ahead = "15MiB"'
  remember
  sweep devices 1 empty_run_folder dgx-tune apply -p ./p.toml
  sweep devices 1 turn_off dgx-tune rollback
}
