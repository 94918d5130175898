# Privileged containers and other namespaces, which can change the host and see only a part of it.
# shellcheck disable=SC2016 # the inner shells expand their own words

# privileged SETUP COMMAND..: in a root and a /var/lib of its own, with the host's /proc/sys and /sys.
# SETUP runs first, and finds the container's root in $1.
privileged() {
  mkdir -p /run/container
  unshare --mount --pid --fork sh -ec '
    root=/run/container
    mount -t tmpfs -o mode=755 tmpfs $root
    mkdir -p $root/etc $root/proc $root/run $root/var/lib
    for folder in bin dev lib opt sbin sys usr; do
      mkdir $root/$folder
      mount --rbind /$folder $root/$folder
    done
    mount -t proc proc $root/proc
    sh -ec "$1" - $root
    shift
    exec chroot $root env -C "$PWD" "$@"' - "$@"
}

HOSTS_JOURNAL="mkdir -p $STATE \$1$STATE; mount --bind $STATE \$1$STATE"

test_a_journal_that_would_go_with_the_container_stops_the_apply() {
  local volume=/opt/work/volumes/state/_data setup
  profile '[sysctl]' 'vm.swappiness = 7'
  mkdir -p "$volume"
  for setup in : "mount --bind $volume \$1/var/lib"; do
    expect 2 privileged "$setup" dgx-tune apply -p ./p.toml
    says "container's own"
    expect 2 privileged "$setup" dgx-tune bench --ab -p ./p.toml -- true
    unchanged
  done
  # No marker and no PID namespace, but still a folder that nobody else sees.
  expect 2 unshare --mount sh -ec 'mount -t tmpfs -o mode=755 tmpfs /var/lib; dgx-tune apply -p ./p.toml'
  unchanged
}

test_verify_does_not_pass_on_auto_in_a_container_but_does_in_a_confined_service() {
  local confined='mount --bind -o ro /sys /sys; exec "$@"'
  local verify=(dgx-tune verify --only vm.max_map_count)
  put 2097152 vm.max_map_count
  expect 2 privileged : "${verify[@]}"
  says 'sees no journal'
  expect 0 unshare --mount sh -ec "$confined" - "${verify[@]}"
}

test_a_container_may_tune_with_the_hosts_journal_or_set_its_own_files() {
  profile '[sysctl]' 'vm.swappiness = 7' '[env]' 'NCCL_DEBUG = "WARN"'
  expect 0 privileged : dgx-tune apply -p ./p.toml --only env
  unchanged
  expect 0 privileged "$HOSTS_JOURNAL" dgx-tune apply -p ./p.toml --skip env
  holds 7 vm.swappiness
  rolls_back_exactly
}

test_rollback_in_a_container_does_not_take_its_own_world_for_the_hosts() {
  profile '[devices]' 'hugetlbfs = "2MiB"' '[env]' 'NCCL_DEBUG = "WARN"'
  expect 0 dgx-tune apply -p ./p.toml
  expect 2 privileged : dgx-tune rollback
  says 'not visible'
  expect 2 privileged "$HOSTS_JOURNAL; mount -t tmpfs tmpfs \$1/dev" dgx-tune rollback --format json
  reports /etc/nccl.conf unknown
  reports devices.hugetlbfs unknown
  expect 2 unshare --mount sh -ec 'mount -t tmpfs -o mode=755 tmpfs /etc/dgx-tune; dgx-tune rollback'
  rolls_back_exactly
}

test_rollback_from_other_namespaces_keeps_the_undo() {
  profile '[sysctl]' 'net.ipv4.tcp_mtu_probing = 1' 'kernel.msgmax = 9000' 'kernel.domainname = "lab"'
  expect 0 dgx-tune apply -p ./p.toml
  expect 2 unshare --net --ipc --uts dgx-tune rollback --format json
  reports net.ipv4.tcp_mtu_probing unknown
  reports kernel.msgmax unknown
  reports kernel.domainname unknown
  rolls_back_exactly
}

test_a_pod_tunes_the_host_through_root_but_not_its_own_network() {
  mkdir -p /run/host
  mount --rbind / /run/host
  profile '[sysctl]' 'net.core.somaxconn = 9999' 'kernel.msgmax = 9000' '[hugepages]' 'transparent = "never"'
  expect 2 unshare --net --ipc dgx-tune --root /run/host apply -p ./p.toml --format json
  reports net.core.somaxconn unknown
  reports kernel.msgmax unknown
  holds never "$THP/enabled"
  expect 0 dgx-tune --root /run/host apply
  holds 9999 net.core.somaxconn
  rolls_back_exactly
}

test_the_hosts_disk_without_its_proc_is_no_rebooted_machine() {
  profile '[sysctl]' 'vm.swappiness = 7'
  expect 0 dgx-tune apply -p ./p.toml
  mkdir -p /run/host
  mount --bind / /run/host
  expect 2 dgx-tune --root /run/host rollback
  rolls_back_exactly
}

test_a_containers_own_boot_id_is_no_reboot() {
  local random=/proc/sys/kernel/random
  profile '[sysctl]' 'vm.swappiness = 7'
  expect 0 dgx-tune apply -p ./p.toml
  expect 2 privileged "$HOSTS_JOURNAL; cat $random/uuid >\$1/run/id; mount --bind \$1/run/id \$1$random/boot_id" \
    dgx-tune rollback
  says 'its own boot id'
  rolls_back_exactly
}

test_a_volume_on_our_folder_is_not_the_hosts_folder() {
  profile '[env]' 'MODEL_CACHE = "/data"'
  expect 0 dgx-tune apply -p ./p.toml
  mkdir -p /opt/work/config
  expect 2 privileged "$HOSTS_JOURNAL; mkdir \$1/etc/dgx-tune; mount --bind /opt/work/config \$1/etc/dgx-tune" \
    dgx-tune rollback --format json
  reports /etc/dgx-tune/env unknown
  rolls_back_exactly
}
