# Node 0 has the slow cpu0-1, and node 1 the fast cpu2-3.

# lands_on CPUS POLICY COMMAND..: COMMAND ends in `dgx-tune run`, with its options.
lands_on() {
  expect 0 "${@:3}" -- grep -hm1 -e Cpus_allowed_list -e file= /proc/self/{status,numa_maps}
  says "Cpus_allowed_list:.$1"$'\n'"[0-9a-f]+ $2 "
}

test_a_job_lands_near_its_gpu() {
  gpus_on_nodes 1 0
  lands_on 2-3 bind:1 dgx-tune run --gpu 0
  lands_on 0-1 bind:0 as_nobody dgx-tune run --gpu 1
  lands_on 0-3 default dgx-tune run
  unchanged
}

test_the_launcher_names_the_gpu() {
  gpus_on_nodes 1 0
  lands_on 0-1 bind:0 env LOCAL_RANK=1 SLURM_LOCALID=0 dgx-tune run
  lands_on 2-3 bind:1 env OMPI_COMM_WORLD_LOCAL_RANK=1 CUDA_VISIBLE_DEVICES=1,0 dgx-tune run
  lands_on 0-1 bind:0 env CUDA_VISIBLE_DEVICES=1 dgx-tune run
}

test_a_job_stays_inside_a_taskset() {
  gpus_on_nodes 1
  lands_on 2 bind:1 taskset -c 1,2 dgx-tune run --gpu 0
  lands_on 0 bind:1 taskset -c 0 dgx-tune run --gpu 0
  says 'given only 0'
}

test_a_job_stays_inside_a_cpuset() {
  gpus_on_nodes 1
  mkdir cgroup
  mount -t cgroup2 cgroup2 cgroup
  echo +cpuset >cgroup/cgroup.subtree_control
  mkdir cgroup/job
  echo 1,3 >cgroup/job/cpuset.cpus
  echo 0 >cgroup/job/cpuset.mems
  echo $$ >cgroup/job/cgroup.procs
  lands_on 3 default dgx-tune run --gpu 0
  says 'memory nodes are 1'
  echo $$ >cgroup/cgroup.procs
  rmdir cgroup/job
  echo -cpuset >cgroup/cgroup.subtree_control
}

test_cores_are_told_by_top_frequency() {
  lands_on 2-3 default dgx-tune run --cores performance
  lands_on 0-1 default dgx-tune run --cores efficiency
}

# shellcheck disable=SC2016 # the inner shell expands it
test_status_and_signals_are_the_commands_own() {
  expect 42 dgx-tune run -- sh -c 'exit 42'
  expect 127 dgx-tune run -- no-such-program
  dgx-tune run -- sh -c 'echo $$ >pid; exec sleep 60' &
  eventually test -s pid
  holds $! "$PWD/pid"
  kill -TERM $!
  local status=0
  wait $! || status=$?
  ((status == 143)) || fail "exit $status after SIGTERM"

  expect 0 dgx-tune run -- grep -E '^Sig(Blk|Ign)' /proc/self/status
  says "$(grep -E '^Sig(Blk|Ign)' /proc/self/status)"
}
