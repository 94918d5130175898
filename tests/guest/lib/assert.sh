# The words that tests are written in.

EVERYTHING=/opt/everything.toml
[[ -e $EVERYTHING ]] || install -m 644 /mnt/profiles/everything.toml $EVERYTHING

fail() {
  local frame
  echo "FAILED: $*"
  for ((frame = 1; frame < ${#FUNCNAME[@]}; frame++)); do
    [[ ${BASH_SOURCE[frame]} != */cases/* ]] ||
      echo "  at ${BASH_SOURCE[frame]#/mnt/}:${BASH_LINENO[frame - 1]}"
  done
  exit 1
} >&2

# expect CODES COMMAND..: runs it, keeping all that it prints in $output. CODES is a regex: 1|2.
expect() {
  local codes=$1 code=0
  shift
  output=$("$@" 2>&1) || code=$?
  printf '$ %s\n%s\n' "$*" "$output"
  [[ $code =~ ^($codes)$ ]] || fail "exit $code, expected $codes: $*"
  [[ $output != *panicked* ]] || fail "a panic: $*"
}

# Whether the last command's output matches a regex, in any case.
said() { [[ ${output,,} =~ ${1,,} ]]; }
says() { said "$1" || fail "the output does not say /$1/"; }
does_not_say() { ! said "$1" || fail "the output says /$1/"; }

# reports KNOB STATUS: the last command's JSON has such a row. jq takes a second to start here.
reports() {
  awk -v RS='}' -v knob="\"knob\":\"$1\"" -v status="\"status\":\"$2\"" \
    '{ gsub(/[ \n]/, "") } index($0, knob) && index($0, status) { found = 1 } END { exit !found }' \
    <<<"$output" || fail "no row says that $1 is $2"
}

# Sets REPLY to the file of a knob, which is given as a path or a sysctl key.
knob_file() { if [[ $1 == /* ]]; then REPLY=$1; else REPLY=/proc/sys/${1//.//}; fi; }

# put VALUE KNOB..
put() {
  local knob
  for knob in "${@:2}"; do knob_file "$knob" && echo "$1" >"$REPLY"; done
}

# holds VALUE KNOB..
holds() {
  local knob
  for knob in "${@:2}"; do
    knob_file "$knob"
    plain "$(<"$REPLY")"
    [[ $REPLY == "$1" ]] || fail "$knob is '$REPLY', expected '$1'"
  done
}

# pool NODE KIB: the file that holds one node's count of huge pages of one size.
pool() { echo "$NODE/node$1/hugepages/hugepages-$2kB/nr_hugepages"; }

has_line() { grep -qxF -- "$2" "$1" || fail "$1 lacks the line '$2': $(cat "$1")"; }
absent() { [[ ! -e $1 && ! -L $1 ]] || fail "$1 exists: $(ls -lA "$1")"; }

# profile LINE..: writes ./p.toml.
profile() { printf '%s\n' "$@" >p.toml; }

# A test starts with a snapshot in ./before. After changing the machine by hand, take another.
remember() { snapshot >before; }

# unchanged [FILE [SNAPSHOT_FUNCTION]]
unchanged() {
  "${2:-snapshot}" >now
  [[ $(<now) == "$(<"${1:-before}")" ]] ||
    fail "the machine differs from '${1:-before}':"$'\n'"$(diff "${1:-before}" now || true)"
}

# The promise. Takes the arguments of `unchanged`.
rolls_back_exactly() {
  expect 0 dgx-tune rollback
  unchanged "$@"
  absent "$STATE"
}

# Someone else's nccl.conf, with all that a careless rewrite would lose.
foreign_nccl_conf() {
  printf '# site\r\nNCCL_DEBUG=INFO\nNCCL_IB_HCA=mlx5' >/etc/nccl.conf
  chown 1:4 /etc/nccl.conf
  chmod 654 /etc/nccl.conf
}

# gpus_on_nodes NODE..: until the test ends, the PCI bus shows only an H100 on each of these nodes.
gpus_on_nodes() {
  local node gpu bus=1
  mount -t tmpfs tmpfs /sys/bus/pci/devices
  for node; do
    gpu=/sys/bus/pci/devices/0000:0$((bus++)):00.0
    mkdir $gpu
    put 0x10de $gpu/vendor
    put 0x2330 $gpu/device
    put 0x030200 $gpu/class
    put "$node" $gpu/numa_node
  done
}

# What profiles/everything.toml asks for.
everything_is_tuned() {
  if [[ -e $CPU/cpufreq/policy0 ]]; then
    holds performance "$CPU"/cpufreq/policy*/scaling_governor
    holds 0 "$CPU"/cpu*/cpuidle/state[01]/disable
    holds 1 "$CPU"/cpu*/cpuidle/state2/disable
  fi
  holds 0 kernel.numa_balancing
  holds 1 vm.zone_reclaim_mode
  holds madvise "$THP/enabled"
  holds defer+madvise "$THP/defrag"
  holds 4 "$NODE"/node[01]/hugepages/hugepages-2048kB/nr_hugepages
  holds 7 vm.swappiness
  holds 268435456 vm.dirty_bytes
  holds 2097152 vm.max_map_count
  holds '8192 262144 134217728' net.ipv4.tcp_rmem
  has_line /etc/dgx-tune/env PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
  has_line /etc/nccl.conf NCCL_DEBUG=WARN
  [[ -s /etc/profile.d/dgx-tune.sh ]] || fail "no shell file"
}

as_nobody() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }

# eventually COMMAND..: waits up to a minute for it to succeed.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "still not true after a minute: $*"
    sleep 0.3
  done
}

# Each line of `files` is one of those in ./old_or_new. Temporary files are rollback's to remove.
no_file_is_half_written() {
  local odd
  odd=$(files | sort | comm -23 - old_or_new | sed /dgx-tune-new/d)
  [[ ! $odd ]] || fail "neither old nor new: $odd"
}

ip() { busybox ip "$@"; }

# rdma_interfaces NAME..: makes dummy interfaces, which until the test ends belong to an RDMA device.
rdma_interfaces() {
  local name
  modprobe dummy numdummies=0
  mkdir -p /run/net
  mount --bind /sys/class/net /run/net
  mount -t tmpfs tmpfs /sys/class
  mkdir /sys/class/net
  mount --move /run/net /sys/class/net
  for name; do
    ip link add "$name" type dummy
    mkdir -p "/sys/class/infiniband/mlx5_0/device/net/$name"
  done
}
