# A driver and a module that come late, under systemd. Each test goes on from the one before.
only_on_amd64

UNITS=/etc/systemd/system
READ_AHEAD=/sys/block/nvme0n1/queue/read_ahead_kb
ARP_IGNORE=net.ipv4.conf.dummy0.arp_ignore

# stand_in NAME TYPE SCRIPT: an enabled service.
stand_in() {
  printf '#!/bin/sh\n%s\n' "$3" >"/usr/local/sbin/$1"
  chmod +x "/usr/local/sbin/$1"
  printf '%s\n' '[Service]' "Type=$2" RemainAfterExit=yes "ExecStart=/usr/local/sbin/$1" \
    >"$UNITS/$1.service"
  mkdir -p $UNITS/multi-user.target.wants
  ln -sf "$UNITS/$1.service" $UNITS/multi-user.target.wants
}

# systemd tells the module to make no interface.
load_dummy() { modprobe dummy numdummies=1; }

waiter_is() { [[ $(systemctl is-active dgx-tune-wait) == "$1" ]]; }
# The log of its latest start.
waiter_said() {
  # shellcheck disable=SC2016 # it is sed's $
  journalctl -b -o cat -u dgx-tune-wait | sed -n 'H; /^Started/h; ${x; p}' | grep "$1" >/dev/null
}

boot --systemd --cpus 2 --qemu=-blockdev --qemu=null-co,node-name=d,read-zeroes=on --qemu=-device --qemu=nvme,serial=lab,drive=d

test_a_profile_is_applied_while_all_is_there() {
  modprobe nvme
  load_dummy
  eventually test -e $READ_AHEAD
  # This machine never has an RDMA interface.
  profile 'devices.nvme_read_ahead = "8MiB"' 'devices.rdma_mtu = 9000' "sysctl.$ARP_IGNORE = 1"
  expect 0 dgx-tune apply -p ./p.toml --persist
  stand_in late-driver simple \
    'until journalctl -b -u dgx-tune | grep -q Waiting; do sleep 1; done; modprobe nvme'
  stand_in docker oneshot "cp $READ_AHEAD /run/docker.saw"
}

boot --systemd --cpus 2 --qemu=-blockdev --qemu=null-co,node-name=d,read-zeroes=on --qemu=-device --qemu=nvme,serial=lab,drive=d

test_the_workloads_wait_for_the_disk_and_for_nothing_else() {
  holds 8192 /run/docker.saw
  systemctl is-active dgx-tune
  expect 0 journalctl -b -o cat
  does_not_say 'ordering cycle'
  says "Not there yet, and so not set: $ARP_IGNORE\\. "
  waiter_is active
}

test_a_module_that_comes_after_the_boot_gets_its_value() {
  load_dummy
  eventually waiter_is inactive
  holds 1 $ARP_IGNORE
  expect 0 dgx-tune verify
}

test_a_stop_ends_the_wait_at_once() {
  rmmod dummy
  systemctl restart dgx-tune
  eventually waiter_said Waiting
  timeout 20 systemctl stop dgx-tune-wait
  eventually waiter_said 'a signal ended the wait'
}

test_a_wait_that_runs_out_leaves_a_failed_unit() {
  mkdir $UNITS/dgx-tune.service.d
  printf '%s\n' '[Service]' ExecStart= \
    'ExecStart=/usr/local/bin/dgx-tune boot --background-wait 2' >$UNITS/dgx-tune.service.d/wait.conf
  systemctl daemon-reload
  systemctl restart dgx-tune
  eventually waiter_is failed
  eventually waiter_said 'has not come in 2 s'
  rm -r $UNITS/dgx-tune.service.d
  systemctl daemon-reload
}

test_after_a_rollback_the_wait_sets_nothing() {
  systemctl restart dgx-tune
  eventually waiter_said Waiting
  expect 0 dgx-tune rollback
  load_dummy
  eventually waiter_is inactive
  holds 0 $ARP_IGNORE
  holds 128 $READ_AHEAD
  absent "$STATE"
}
