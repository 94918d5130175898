# doctor on lines that the kernel itself has written. They stay in the log, so these tests get a
# guest of their own.
boot

# graded CHECK STATUS [OPTION..]
graded() {
  expect 0 dgx-tune doctor --format json "${@:3}"
  says "\"name\": \"$1\",[[:space:]]+\"status\": \"$2\""
}

logged() { dmesg | grep -c "$1" >/dev/null; }

test_a_kill_at_a_cgroups_limit_is_no_fault_of_the_machine() {
  local groups=/run/cgroups
  mkdir -p $groups
  mount -t cgroup2 cgroup2 $groups
  echo +memory >$groups/cgroup.subtree_control
  mkdir $groups/job
  echo 16M >$groups/job/memory.max
  expect 137 sh -c "echo \$\$ >$groups/job/cgroup.procs; exec tail /dev/zero"
  logged 'Memory cgroup out of memory'
  graded log.oom ok
}

test_an_oom_kill_warns_until_it_is_acknowledged() {
  local before
  before=$(($(date +%s) - 2))
  sleep 1000 &
  put 1000 /proc/$!/oom_score_adj
  put f /proc/sysrq-trigger
  eventually logged 'Out of memory: Killed'
  graded log.oom warn
  says "killed process $! \\(sleep\\)"
  graded log.oom warn --since "@$before"
  expect 1 dgx-tune doctor --fail-on-warning

  sleep 3
  graded log.oom ok --since "@$(date +%s)"
}

test_a_task_that_hangs_in_the_kernel() {
  graded log.lockup ok
  put 1 kernel.hung_task_timeout_secs
  # A writer waits for a frozen file system without a way to be interrupted.
  busybox fsfreeze --freeze /
  (: >/hung) &
  sleep 5
  busybox fsfreeze --unfreeze /
  logged 'blocked for more than'
  graded log.lockup warn
}
