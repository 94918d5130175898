# The examples of docs/jobs.md, under Docker, srun and mpirun.
# shellcheck disable=SC2016 # the user's shell expands these

PAGE=docs/jobs.md

# `python train.py` prints a line a rank: its number, its CPUs and memory policy, and NCCL_DEBUG.
install_job() {
  mkdir -p "$USER_HOME/bin"
  cat >"$USER_HOME/bin/python" <<'END'
#!/bin/sh
cpus=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
policy=$(awk '{ print $2; exit }' /proc/self/numa_maps)
echo "rank ${OMPI_COMM_WORLD_RANK:-$SLURM_PROCID} on $cpus $policy with $NCCL_DEBUG;"
END
  chmod -R 755 "$USER_HOME/bin"
}

# typed COMMAND [NAME=VALUE..]: in the user's bash, with those variables.
typed() { as_user env PATH="$USER_HOME/bin:/usr/local/bin:/usr/bin:/bin" "${@:2}" bash -c "$1"; }

# An image `job`, in which `python train.py` prints its environment and the topology file.
build_image() {
  printf '#!/bin/sh\nenv\ncat "$NCCL_TOPO_FILE"\n' >python
  chmod 755 python
  docker create --name base lab true
  docker cp python base:/bin/python
  docker commit --change 'ENV NCCL_DEBUG=OF_THE_IMAGE' base job
}

test_docker_gets_every_value_as_it_was_written() {
  local plain with_eval no_quotes
  plain=$(example $PAGE 'docker run --rm')
  with_eval=$(inline_example $PAGE 'eval "docker run' | sed 's/"$/ python"/')
  no_quotes="$(inline_example $PAGE '--for docker --no-quotes') python"
  start_docker
  build_image
  echo '<system version="1"/>' >/etc/topology.xml
  printf '%s\n' NCCL_TOPO_FILE=/etc/topology.xml NCCL_IB_HCA==mlx5_0:1 NCCL_DEBUG=NONE \
    >/etc/nccl.conf
  site_profile '[env]' 'NCCL_SOCKET_IFNAME = "^lo,docker"' 'UCX_NET_DEVICES = "mlx5_*"' \
    'NCCL_DEBUG = "WARN"' 'GREETING = "ours"'
  remember
  expect 0 dgx-tune apply -p site

  expect 0 typed "$plain" IMAGE=job 'GREETING=my own; $words'
  says 'NCCL_SOCKET_IFNAME=\^lo,docker'$'\n'
  says 'UCX_NET_DEVICES=mlx5_\*'$'\n'
  says 'NCCL_IB_HCA==mlx5_0:1'$'\n'
  says 'NCCL_DEBUG=WARN'
  says 'GREETING=my own; \$words'$'\n'
  says '<system version'
  expect 0 typed "$with_eval" IMAGE=job NCCL_DEBUG=INFO
  says 'NCCL_SOCKET_IFNAME=\^lo,docker'$'\n'
  says 'NCCL_DEBUG=INFO'
  expect 0 typed 'docker run $(dgx-tune env --for docker) -e NCCL_DEBUG=TRACE job python'
  says 'NCCL_DEBUG=TRACE'
  does_not_say 'NCCL_DEBUG=WARN'

  expect 0 dgx-tune apply -p site --set 'env.NCCL_ALGO=allreduce:tree;broadcast:ring'
  expect 125 typed "$plain" IMAGE=job
  says 'NCCL_ALGO needs quotes'
  for command in "$with_eval" "$no_quotes"; do
    expect 0 typed "$command" IMAGE=job
    says 'NCCL_ALGO=allreduce:tree;broadcast:ring'$'\n'
  done
  rolls_back_exactly
}

# submit SCRIPT [NAME=VALUE..]: prints the job's output, and has the job's exit status.
submit() {
  local status=0
  typed "sbatch --wait --output=job.out $1" "${@:2}" || status=$?
  cat "$USER_HOME/job.out"
  return $status
}

test_srun_starts_each_rank_near_its_gpu() {
  fake_gpus 1 0
  install_job
  site_profile 'env.NCCL_DEBUG = { value = "WARN", scope = "job" }'
  start_slurm
  expect 0 dgx-tune apply -p site
  # The lab has one node with two GPUs, of which Slurm knows nothing.
  example $PAGE '#SBATCH' |
    sed 's/--nodes=2 --ntasks-per-node=8 --gpus-per-node=8/--ntasks-per-node=2/' \
      >"$USER_HOME/job.sh"
  chmod 644 "$USER_HOME/job.sh"
  expect 0 submit job.sh
  says 'rank 0 on 2-3 default with WARN;'
  says 'rank 1 on 0-1 default with WARN;'
  expect 0 submit job.sh NCCL_DEBUG=INFO
  says 'rank 0 on 2-3 default with INFO;'

  expect 0 typed "salloc --ntasks=2 --exclusive $(inline_example $PAGE 'srun --cpu-bind=none')"
  says 'rank 0 on 2-3 bind:1 with WARN;'
  says 'rank 1 on 0-1 bind:0 with WARN;'

  expect 255 typed "$(example $PAGE --container-image)" IMAGE=job
  says 'unrecognized option .--container-env'
}

test_mpirun_needs_bind_to_none() {
  local command
  fake_gpus 1 0
  install_job
  site_profile 'env.NCCL_DEBUG = { value = "WARN", scope = "job" }'
  expect 0 dgx-tune apply -p site
  command=$(example $PAGE mpirun | sed 's/-np 8/-np 2/')
  expect 0 typed "$command"
  says 'rank 0 on 2-3 bind:1 with WARN;'
  says 'rank 1 on 0-1 bind:0 with WARN;'

  expect 0 typed "${command/--bind-to none/}"
  says 'rank 0 on 0 '
  says 'rank 1 on 1 '
  says 'the right CPUs are 2-3, but this process was given only 0'
}

test_a_login_shell_can_switch_profiles() {
  site_profile 'env.MODEL_CACHE = "/site"'
  start_sshd
  expect 0 dgx-tune apply -p site
  local other='eval "$(dgx-tune env --set env.MODEL_CACHE=/other)"; printenv MODEL_CACHE'
  expect 0 in_ssh_login "printenv MODEL_CACHE; $other; MODEL_CACHE=/mine; $other"
  says $'^/site\n/other\n.*/mine$'
}
