# Patterns in [sysctl], held against systemd-sysctl and against interfaces that come and go.

modprobe dummy numdummies=0

interfaces() { values /proc/sys/net/ipv[46]/conf/*/{rp_filter,arp_ignore,hop_limit} | sort; }

test_patterns_leave_what_systemd_sysctl_leaves() {
  local name
  for name in eth7 eth7.100 ib0 ib1 ibx; do ip link add $name type dummy; done
  # An interface with a value of its own does not follow the default.
  put 0 /proc/sys/net/ipv4/conf/*/{rp_filter,arp_ignore}
  remember
  cat >p.conf <<'END'
net.ipv4.conf.ib0.rp_filter = 0
net.ipv4.conf.e*.rp_filter = 1
net.ipv4.conf.*.rp_filter = 2
net.ipv4.conf.ib[^a-z].rp_filter = 1
-net.ipv4.conf.all.rp_filter
net/ipv4/conf/eth?.*/arp_ignore = 2
net.ipv?.conf.ib*.hop_limit = 99
net.ipv4.conf.none*.rp_filter = 1
END
  profile '[sysctl]'
  sed -E 's/^-(.*)/\1 = { unset = true }/; s/^([^ ]*)/"\1"/' p.conf >>p.toml
  expect 0 dgx-tune apply -p ./p.toml
  holds 0 net.ipv4.conf.{all,ib0}.rp_filter
  holds 1 net.ipv4.conf.ib1.rp_filter
  interfaces >ours
  expect 0 dgx-tune verify
  rolls_back_exactly
  expect 0 /lib/systemd/systemd-sysctl "$PWD/p.conf"
  unchanged ours interfaces
}

test_a_pattern_is_undone_on_interfaces_that_came_and_went() {
  ip link add goes type dummy
  ip link add stays type dummy
  put 1 net.ipv4.conf.stays.arp_ignore
  profile '[sysctl]' '"net.ipv4.conf.*.arp_ignore" = 2' '"net.ipv6.conf.*.hop_limit" = 99'
  expect 0 dgx-tune apply -p ./p.toml
  ip link del goes
  ip link set stays name renamed
  ip link add early type dummy
  expect 0 dgx-tune verify
  expect 0 dgx-tune apply
  ip link add late type dummy
  holds 99 net.ipv6.conf.{early,late,renamed}.hop_limit
  expect 0 dgx-tune rollback
  holds 1 net.ipv4.conf.renamed.arp_ignore
  holds 0 net.ipv4.conf.{all,default,lo,early,late}.arp_ignore
  holds 64 /proc/sys/net/ipv6/conf/*/hop_limit
  absent "$STATE"
}

test_a_pattern_is_unknown_in_another_network_namespace() {
  profile '[sysctl]' '"net.ipv4.conf.eth*.rp_filter" = 2'
  expect 2 unshare --net dgx-tune verify -p ./p.toml --format json
  reports 'net.ipv4.conf.eth*.rp_filter' unknown
}
