# Network interfaces that come, go and are renamed between apply and rollback.

modprobe dummy numdummies=0

test_a_renamed_interface_is_restored_and_its_namesake_left_alone() {
  ip link add eth0.100 type dummy
  profile '[sysctl]' '"net/ipv4/conf/eth0.100/arp_ignore" = 1'
  expect 0 dgx-tune apply -p ./p.toml
  ip link set eth0.100 name away
  ip link add eth0.100 type dummy
  put 1 /proc/sys/net/ipv4/conf/eth0.100/arp_ignore
  expect 0 dgx-tune rollback
  holds 0 net.ipv4.conf.away.arp_ignore
  holds 1 /proc/sys/net/ipv4/conf/eth0.100/arp_ignore
}

test_swapped_interfaces_each_get_their_own_mtu_back() {
  rdma_interfaces rdma0 rdma1
  ip link set rdma1 mtu 4200
  profile '[devices]' 'rdma_mtu = 9000'
  expect 0 dgx-tune apply -p ./p.toml
  ip link set rdma0 name spare
  ip link set rdma1 name rdma0
  ip link set spare name rdma1
  expect 0 dgx-tune rollback
  holds 4200 /sys/class/net/rdma0/mtu net.ipv6.conf.rdma0.mtu
  holds 1500 /sys/class/net/rdma1/mtu net.ipv6.conf.rdma1.mtu
}

# lend NAME: moves an interface into a network namespace, whose process is then $container.
lend() {
  unshare --net sleep 600 &
  container=$!
  eventually test ! /proc/$container/ns/net -ef /proc/self/ns/net
  ip link set "$1" netns $container
}

take_back() {
  nsenter -t "$container" --net busybox ip link set "$1" netns $$
  kill "$container"
}

test_an_mtu_waits_while_its_interface_is_in_a_container() {
  rdma_interfaces lent
  profile '[devices]' 'rdma_mtu = 9000'
  expect 0 dgx-tune apply -p ./p.toml
  lend lent
  expect 1 dgx-tune rollback
  says pending
  take_back lent
  holds 9000 /sys/class/net/lent/mtu
  expect 0 dgx-tune rollback
  holds 1500 /sys/class/net/lent/mtu
}

test_an_interface_that_comes_back_from_a_container_loses_our_default() {
  ip link add back type dummy
  profile '[sysctl]' 'net.ipv6.conf.default.hop_limit = 99'
  expect 0 dgx-tune apply -p ./p.toml
  lend back
  take_back back
  holds 99 net.ipv6.conf.back.hop_limit
  expect 0 dgx-tune rollback
  holds 64 net.ipv6.conf.back.hop_limit
}

test_interfaces_that_come_and_go_during_a_run_do_not_fail_it() {
  local round
  profile '[sysctl.net]' 'ipv4.conf.default.arp_ignore = 2' 'ipv6.conf.default.hop_limit = 99'
  while [[ ! -e enough ]]; do
    ip link add passing type dummy
    sleep 0.2
    ip link delete passing
  done &
  for ((round = 0; round < 5; round++)); do
    expect 0 dgx-tune apply -p ./p.toml
    expect 0 dgx-tune rollback
  done
  touch enough
  wait $!
}

# An interface's values, and what they are without us.
SETTINGS=(ipv4/conf/@/arp_ignore ipv4/conf/@/arp_announce ipv4/neigh/@/proxy_qlen
  ipv6/conf/@/ignore_routes_with_linkdown ipv6/conf/@/hop_limit)
STOCK='0 0 64 0 64'

# nothing_of_ours_is_left: `own` has the arp_ignore that someone else gave an interface, by its index.
nothing_of_ours_is_left() {
  local name setting found expected
  for name in default lo "${names[@]}"; do
    found=() expected=$STOCK
    for setting in "${SETTINGS[@]}"; do found+=("$(<"/proc/sys/net/${setting/@/$name}")"); done
    [[ $name == default || ! ${own[$(<"/sys/class/net/$name/ifindex")]:-} ]] || expected="8 ${STOCK#* }"
    [[ ${found[*]} == "$expected" ]] || fail "$name has '${found[*]}', expected '$expected'"
  done
  absent "$STATE"
}

add_interface() {
  ip link add "$1" type dummy
  names+=("$1")
}

random_event() {
  local at=$((RANDOM % ${#names[@]})) new=if$((++made))
  local chosen=${names[at]}
  case $((RANDOM % 12)) in
  0 | 1 | 2) expect 0 dgx-tune apply -p "./$((RANDOM % 3)).toml" ;;
  3) expect 0 dgx-tune rollback --last ;;
  4)
    expect 0 dgx-tune rollback
    nothing_of_ours_is_left
    ;;
  5 | 6) add_interface $new ;;
  7)
    add_interface $new
    put 8 net.ipv4.conf.$new.arp_ignore
    own[$(</sys/class/net/$new/ifindex)]=8
    ;;
  8)
    ip link set "$chosen" name $new
    names[at]=$new
    ;;
  9)
    ip link set "$chosen" name $new
    ((at == 0)) || ip link set "${names[0]}" name "$chosen"
    ip link set $new name "${names[0]}"
    ;;
  10)
    ip link delete "$chosen"
    ip link add "$chosen" type dummy
    ;;
  11) ip address add "192.0.2.$made/32" dev "$chosen" ;;
  esac
  echo "interfaces: ${names[*]}"
}

test_seeded_sequences_leave_nothing_of_ours() {
  local names own=() made seed step name
  printf '%s\n' '[sysctl.net]' 'ipv4.conf.default.arp_ignore = 1' 'ipv4.conf.eth0.arp_announce = 1' \
    'ipv6.conf.all.ignore_routes_with_linkdown = 1' >0.toml
  printf '%s\n' '[sysctl.net]' 'ipv4.conf.default = { arp_ignore = 2, arp_announce = 2 }' \
    'ipv4.neigh.default.proxy_qlen = 7' 'ipv6.conf.default.hop_limit = 9' >1.toml
  printf '%s\n' '[sysctl.net]' 'ipv6.conf.default.ignore_routes_with_linkdown = 1' \
    'ipv6.conf.eth0.hop_limit = 5' >2.toml
  for seed in 1 2 3 4; do
    RANDOM=$seed names=() made=0
    add_interface eth0
    for ((step = 0; step < 20; step++)); do random_event; done
    expect 0 dgx-tune rollback
    nothing_of_ours_is_left
    for name in "${names[@]}"; do ip link delete "$name"; done
  done
}
