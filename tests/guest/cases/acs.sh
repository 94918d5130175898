# ACS on QEMU's root ports. dgx-tune refuses a VM, so this guest hides that it is one. The ordinary
# guest's refusal is in storage.sh. With an IOMMU, the kernel turns ACS on as on a real server.
only_on_amd64
boot --cpus 2 --append 'intel_iommu=on iommu=pt lsm=lockdown' --qemu=-cpu --qemu=qemu64,-hypervisor --qemu=-smbios --qemu=type=1,manufacturer=Acme,product=Server --qemu=-device --qemu=intel-iommu --qemu=-device --qemu=pcie-root-port,addr=10,chassis=1 --qemu=-device --qemu=pcie-root-port,addr=11,chassis=2

FIRST=0000:00:10.0
SECOND=0000:00:11.0

control() { setpci -s "$1" "ECAP_ACS+6.w${2:+=$2}"; }

controls_are() {
  local found
  found="$(control $FIRST) $(control $SECOND)"
  [[ $found == "$1" ]] || fail "the control registers are $found, expected $1"
}

ports() { cksum /sys/bus/pci/devices/{$FIRST,$SECOND}/config; }

turn_off() { expect 0 dgx-tune apply -p ./p.toml; }

start() {
  control $FIRST 001d
  control $SECOND 001d
  profile '[devices]' 'acs_redirect = false'
}

test_only_the_redirect_bits_are_written_and_undone() {
  controls_are '001d 001d'
  start
  ports >first_ports
  expect 0 traced dgx-tune apply -p ./p.toml
  says 'gives up isolation'
  controls_are '0011 0011'
  [[ $(grep -cE '^pwrite64.*/config>, "\\21\\0", 2, [0-9]+\) += 2$' trace) == 2 ]] || fail "$(<trace)"
  expect 0 dgx-tune verify
  expect 2 as_nobody dgx-tune verify
  says 'only root'
  rolls_back_exactly first_ports ports

  turn_off
  control $FIRST 0012
  rolls_back_exactly
  controls_are '001e 001d'
}

test_a_port_that_left_the_bus_is_undone_when_it_is_back() {
  start
  turn_off
  put 1 /sys/bus/pci/devices/$FIRST/remove
  expect 1 dgx-tune rollback
  says 'not on the PCI bus'
  put 1 /sys/bus/pci/rescan
  rolls_back_exactly
  controls_are '001d 001d'
}

# Only a reboot ends lockdown, so this test is the last.
test_lockdown_is_named() {
  start
  turn_off
  control $SECOND 001d
  mount -t securityfs securityfs /sys/kernel/security
  put integrity /sys/kernel/security/lockdown
  expect 2 dgx-tune plan -p ./p.toml
  says 'kernel lockdown'
  umount /sys/kernel/security
  expect 1 dgx-tune rollback
  says 'kernel lockdown'
  controls_are '0011 001d'
}
