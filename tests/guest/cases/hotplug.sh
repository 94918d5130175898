# cpu1 has a cpufreq policy of its own; cpu2 and cpu3 share one.

test_cpus_offline_throughout() {
  put 0 "$CPU"/cpu[12]/online
  expect 0 dgx-tune apply -p "$EVERYTHING"
  holds performance "$CPU"/cpu[03]/cpufreq/scaling_governor
  holds 0 "$CPU"/cpu[12]/online
  expect 0 dgx-tune verify
  expect 0 dgx-tune rollback
  put 1 "$CPU"/cpu[12]/online
  unchanged
}

test_cpu_offlined_before_rollback() {
  expect 0 dgx-tune apply -p "$EVERYTHING"
  put 0 "$CPU/cpu1/online"
  expect 1 dgx-tune rollback --format json
  reports cpu.governor pending
  holds schedutil "$CPU"/cpufreq/policy[02]/scaling_governor
  holds 60 vm.swappiness
  put 1 "$CPU/cpu1/online"
  holds performance "$CPU/cpufreq/policy1/scaling_governor"
  rolls_back_exactly
}
