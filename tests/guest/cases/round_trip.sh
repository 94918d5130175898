also_on_amd64

test_generic() {
  expect 0 dgx-tune plan
  says generic
  unchanged
  expect 0 dgx-tune apply
  [[ $(snapshot) != "$(<before)" ]] || fail "apply changed nothing"
  expect 0 dgx-tune verify
  rolls_back_exactly
}

test_dgx_spark() {
  expect 0 dgx-tune apply -p dgx-spark
  if [[ $HOSTTYPE == aarch64 ]]; then
    holds performance "$CPU"/cpufreq/policy*/scaling_governor
    holds 0 "$CPU"/cpu*/cpuidle/state0/disable
    holds 1 "$CPU"/cpu*/cpuidle/state[12]/disable
  fi
  holds 0 kernel.numa_balancing vm.zone_reclaim_mode vm.watermark_boost_factor vm.nr_hugepages
  holds madvise "$THP/enabled"
  holds 10 vm.swappiness
  holds 2097152 vm.max_map_count
  has_line /etc/dgx-tune/env PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
  expect 0 dgx-tune verify
  rolls_back_exactly
}

test_the_server_profiles() {
  local name
  for name in grace hgx cloud-gpu; do
    expect 0 dgx-tune apply -p $name
    holds 2097152 vm.max_map_count
    [[ $name == cloud-gpu ]] || holds 536870912 net.core.{r,w}mem_max
    [[ $name != grace ]] || holds 0 kernel.numa_balancing
    expect 0 dgx-tune verify
    rolls_back_exactly
  done
}

test_the_azure_profiles_beside_the_images_nccl_conf() {
  local size
  mkdir -p /opt/microsoft
  mount -t tmpfs tmpfs /opt/microsoft
  echo NCCL_IB_PCI_RELAXED_ORDERING=1 >/etc/nccl.conf
  remember
  for size in ndv4 ndv5; do
    echo '<system version="1"></system>' >/opt/microsoft/$size-topo.xml
    expect 0 dgx-tune apply -p azure-$size
    has_line /etc/nccl.conf NCCL_IB_PCI_RELAXED_ORDERING=1
    has_line /etc/nccl.conf NCCL_TOPO_FILE=/opt/microsoft/$size-topo.xml
    expect 0 dgx-tune verify
    rolls_back_exactly
  done
}

test_every_tuner() {
  foreign_nccl_conf
  remember
  expect 0 dgx-tune apply -p "$EVERYTHING" --format json
  reports gpu.persistence unsupported
  everything_is_tuned
  expect 0 dgx-tune verify
  rolls_back_exactly
}

test_second_apply_writes_nothing() {
  expect 0 traced dgx-tune apply -p "$EVERYTHING"
  grep -q "^write.*<$MIDWAY>" trace || fail "the trace misses the first apply's writes"
  expect 0 traced dgx-tune apply -p "$EVERYTHING"
  # The lock and the command's own output are not the machine.
  expect 1 grep -vE '^write\([12]<|/run/dgx-tune|"dgx-tune".* EEXIST |^\+\+\+' trace
  rolls_back_exactly
}

test_drift_is_named() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  put 33 vm.swappiness
  expect 1 dgx-tune verify
  says 'vm.swappiness.*33'
  expect 1 dgx-tune verify --format json
  reports vm.swappiness drift
  reports net.ipv4.tcp_rmem ok
}
