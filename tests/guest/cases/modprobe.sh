# Module options and loading, with the real kmod.

OPTIONS=/etc/modprobe.d/zz-dgx-tune.conf
BBR=/sys/module/tcp_bbr

test_options_win_and_await_a_reload() {
  mkdir -p /etc/modprobe.d
  echo 'options dummy numdummies=1' >/etc/modprobe.d/nvidia-dummy.conf
  modprobe dummy
  files >files_before
  profile '[modprobe.dummy]' 'numdummies = 3'
  expect 0 dgx-tune apply -p ./p.toml --format json
  reports $OPTIONS awaits_restart
  expect 1 dgx-tune verify

  rmmod dummy
  modprobe dummy
  [[ -e /sys/class/net/dummy2 ]] || fail "our option lost"
  # dummy does not show this option in sysfs.
  expect 0 as_nobody dgx-tune verify --format json
  reports $OPTIONS unverifiable

  mkdir -p /run/modprobe.d
  echo 'options dummy numdummies=2' >/run/modprobe.d/zzz.conf
  rmmod dummy
  modprobe dummy
  absent /sys/class/net/dummy2
  expect 1 dgx-tune verify
  says /run/modprobe.d/zzz.conf
  rm -r /run/modprobe.d

  expect 0 dgx-tune rollback --format json
  reports $OPTIONS awaits_restart
  rmmod dummy
  modprobe dummy
  expect 0 dgx-tune rollback
  does_not_say restart
  unchanged files_before files
  absent "$STATE"
}

test_a_module_comes_with_its_options_and_sysctls() {
  absent /sys/module/sunrpc
  profile 'devices.modules = ["sunrpc"]' '[sysctl]' 'sunrpc.tcp_max_slot_table_entries = 128' \
    '[modprobe.sunrpc]' 'svc-rpc-per-connection-limit = "0x10"' 'pool_mode = "percpu"'
  expect 0 dgx-tune apply -p ./p.toml --format json
  reports $OPTIONS changed
  holds 16 /sys/module/sunrpc/parameters/svc_rpc_per_connection_limit
  holds percpu /sys/module/sunrpc/parameters/pool_mode
  holds 128 sunrpc.tcp_max_slot_table_entries
  expect 0 dgx-tune verify --strict
  expect 0 dgx-tune rollback
  says 'sunrpc keeps'
  holds 65536 sunrpc.tcp_max_slot_table_entries
  rmmod sunrpc
  unchanged
}

test_modinfo_agrees_with_the_kernel() {
  profile '[modprobe.dummy]' 'numdummies = "many"'
  expect 1 modprobe dummy numdummies=many
  expect 1 dgx-tune apply -p ./p.toml
  says 'would not load'

  profile 'devices.modules = ["tcp_bbr"]' '[modprobe.tcp_bbr]' 'opt1 = "a=1;b=2"'
  expect 1 dgx-tune apply -p ./p.toml
  says 'no option opt1'
  [[ -d $BBR && $(dmesg) == *"tcp_bbr: unknown parameter 'opt1' ignored"* ]] || fail "no warning"
  expect 0 dgx-tune rollback
  rmmod tcp_bbr
  unchanged
}

# Debian loads nvidia through such a line, which gives the options to a shell.
test_a_semicolon_survives_an_install_line() {
  mkdir -p /run/modprobe.d
  # shellcheck disable=SC2016
  echo 'install dummy echo $CMDLINE_OPTS' >/run/modprobe.d/shell.conf
  profile '[modprobe.dummy]' 'dyndbg = "a=1;false"'
  expect 0 dgx-tune apply -p ./p.toml
  expect 0 modprobe dummy
  says 'dyndbg=a=1;false'
  rm -r /run/modprobe.d
  rolls_back_exactly
}
