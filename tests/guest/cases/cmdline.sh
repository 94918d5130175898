# One machine that boots through real GRUB. Each test goes on from the one before.

only_on_amd64
source /mnt/lib/grub.sh

# To GRUB, a semicolon would end the command.
DEVICES='resource_alignment=12@0000:00:1c.0;12@pci:15b3:1979'
ADDED="numa_balancing=disable pci=realloc=off pci=$DEVICES rcu_nocb_poll"
ADDED+=' default_hugepagesz=2M hugepagesz=2M hugepages=6 hugepagesz=1G hugepages=1'

boot --grub --cpus 2

test_what_the_machine_has_is_not_written() {
  cp /proc/cmdline first_cmdline
  boot_files >first
  sync
  profile '[cmdline]' 'init_on_alloc = 0'
  expect 0 dgx-tune apply -p ./p.toml
  unchanged first boot_files
  profile '[cmdline]' 'mitigations = "auto"'
  expect 2 dgx-tune apply -p ./p.toml
  says 'mitigations=off, which /etc/default/grub:4 sets'
}

test_apply_awaits_a_reboot_and_spares_recovery() {
  profile '[cmdline]' 'numa_balancing = "disable"' "pci = ['realloc=off', '$DEVICES']" \
    'hugepages = [6, 1]' 'hugepagesz = ["2M", "1G"]' 'default_hugepagesz = "2M"' \
    'rcu_nocb_poll = true'
  sync
  expect 0 dgx-tune apply -p ./p.toml --format json
  reports "$DROP_IN" awaits_restart
  says '"reboot_required": true'
  expect 1 as_nobody dgx-tune verify --format json
  reports "$DROP_IN" awaits_restart
  expect 0 grep ' single ' "$GRUB_CFG"
  does_not_say numa_balancing
}

# GRUB replays no journal, so it sees only what has reached its final place on the disk.
test_a_power_cut_just_after_apply() { power_cut; }

boot --grub --cpus 2

test_the_kernel_has_the_parameters() {
  boots_with "$ADDED"
  holds 0 kernel.numa_balancing
  holds 6 /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages
  holds 1 /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages
  expect 0 as_nobody dgx-tune verify --format json
  reports "$DROP_IN" ok
  local written
  written=$(stat -c '%i %z' "$GRUB_CFG")
  expect 0 dgx-tune apply -p ./p.toml
  [[ $(stat -c '%i %z' "$GRUB_CFG") == "$written" ]] || fail "a second apply made grub.cfg again"
}

test_rollback_awaits_a_reboot() {
  expect 0 dgx-tune rollback --format json
  reports "$DROP_IN" awaits_restart
  says '"reboot_required": true'
  power_cut
}

boot --grub --cpus 2

test_the_first_command_line_is_back() {
  boots_with ''
  unchanged first boot_files
  absent "$STATE"
}
