# The examples for CI jobs and for Kubernetes, under Docker. Their options and commands are read
# from the files. Docker stands in for the CI runners and for kubelet.
# shellcheck disable=SC2016 # the inner shells expand their own words

DRIVER=/run/nvidia/driver
READY=/run/nvidia/validations/.driver-ctr-ready

# from_example FILE EXPRESSION: prints each item of a Python list. `docs` are the file's documents.
from_example() {
  python3 - "$EXAMPLES/$1" "$2" <<'END'
import sys, tomllib, yaml
text = open(sys.argv[1]).read()
docs = [tomllib.loads(text)] if sys.argv[1].endswith(".toml") else list(yaml.safe_load_all(text))
print(*eval(sys.argv[2]), sep="\n")
END
}

# ci_job SCRIPT DOCKER_OPTION..
ci_job() { docker run --rm "${@:2}" ubuntu:24.04 sh -ec "$1"; }

# Sets `github` and `gitlab` to the script of each job, and then its options.
read_ci_jobs() {
  local job='docs[0]["jobs"]["train"]'
  # This Docker has no NVIDIA runtime.
  mapfile -t github < <(from_example github-container-job.yml "[${job}['steps'][0]['run'],
    *['--volume=' + volume for volume in ${job}['container']['volumes']],
    *${job}['container']['options'].replace('--gpus all', '').replace('--mount ', '--mount=').split()]")
  mapfile -t gitlab < <(
    from_example gitlab-ci.yml 'docs[0]["train"]["before_script"]'
    from_example gitlab-runner.toml \
      '["--volume=" + volume for volume in docs[0]["runners"][0]["docker"]["volumes"]]'
  )
  gitlab[0]="trap 'cat dgx-tune.xml' EXIT; ${gitlab[0]}"
}

# without TEXT WORD..: runs ci_job without the options that hold TEXT.
without() {
  local word kept=()
  for word in "${@:3}"; do [[ $word == *"$1"* ]] || kept+=("$word"); done
  ci_job "$2" "${kept[@]}"
}

test_a_ci_job_checks_the_hosts_profile() {
  local github gitlab mount
  start_docker ubuntu:24.04
  install /usr/local/bin/dgx-tune /usr/bin
  site_profile 'extends = ["generic", "multi-node"]' '[sysctl]' 'vm.swappiness = 7' \
    'net.ipv4.tcp_mtu_probing = 1' '"net.ipv4.conf.eth*.arp_ignore" = 1' '[env]' 'NCCL_DEBUG = "WARN"'
  remember
  expect 0 dgx-tune apply -p site --persist
  read_ci_jobs

  expect 0 ci_job "${github[0]} -v" "${github[@]:1}" --user 1001 --cap-drop ALL
  says 'profile site'
  says net.ipv4.conf.eth0.arp_ignore
  expect 2 ci_job 'dgx-tune verify' "${github[@]:1}"
  says 'sees no journal'
  for mount in /var/lib/dgx-tune /proc/sys/net/ipv4 /etc/nccl.conf; do
    expect 2 without "/host$mount" "${github[@]}"
    says "/host$mount"
  done
  # Docker makes a plain bind mount from within the container's network.
  expect 2 without /net/ipv4 "${github[@]}" --volume=/proc/sys/net/ipv4/:/host/proc/sys/net//ipv4:ro
  says 'a volume that binds'
  put 0 net.ipv4.tcp_mtu_probing
  expect 1 ci_job "${github[@]}"
  says 'drift.*tcp_mtu_probing'
  put 1 net.ipv4.tcp_mtu_probing

  docker volume rm dgx-tune-net-core dgx-tune-net-ipv4
  sed -n 's/^# *\(docker volume create\)/\1/p' "$EXAMPLES/gitlab-runner.toml" | sh -e
  expect 0 ci_job "${gitlab[@]}"
  says 'failures="0"'
  expect 1 ci_job 'echo 0 >/host/proc/sys/net/ipv4/tcp_mtu_probing' "${gitlab[@]:1}"
  says read-only
  put 1000 net.core.netdev_max_backlog
  sed -i s/WARN/INFO/ /etc/nccl.conf
  expect 1 ci_job "${gitlab[@]}"
  says 'failures="2"'

  expect 0 dgx-tune apply
  expect 0 dgx-tune rollback --force
}

# As the Operator's does, it mounts its own root folder on the host, through a shared mount.
start_driver_container() {
  docker run --detach --name driver --privileged --volume /run/nvidia:/run/nvidia:rshared \
    --volume /mnt/bin:/from lab sh -ec '
      folder=/usr/lib/x86_64-linux-gnu
      mkdir -p $folder /run/nvidia/driver
      cp /from/libnvidia-ml.so.1 $folder/libnvidia-ml.so.580.95.05
      ln -s libnvidia-ml.so.580.95.05 $folder/libnvidia-ml.so.1
      mount --bind / /run/nvidia/driver
      touch /run/nvidia/validations/.driver-ctr-ready
      exec sleep 900'
}

# The GPUs forget all that was set.
stop_driver_container() {
  rm $READY
  docker rm --force driver
  umount --lazy --recursive $DRIVER
  cp gpus-at-start.json /run/fake-nvml.json
}

start_pod() {
  local file pod='docs[2]["spec"]["template"]["spec"]' words
  mkdir config
  for file in $(from_example daemonset.yml 'docs[1]["data"]'); do
    from_example daemonset.yml "[docs[1]['data']['$file']]" >"config/$file"
  done
  mapfile -t words < <(from_example daemonset.yml "[
    *['--pid=host'] * $pod.get('hostPID', 0), *['--network=host'] * $pod.get('hostNetwork', 0),
    *['--privileged'] * (tune := ${pod}['containers'][0])['securityContext']['privileged'],
    '--volume=$PWD/config:' + tune['volumeMounts'][0]['mountPath'] + ':ro',
    '--env=' + tune['env'][0]['name'] + '=2', tune['image'], *tune['command']]")
  mapfile -t probe < <(from_example daemonset.yml \
    "${pod}['containers'][0]['readinessProbe']['exec']['command']")
  docker run --detach --name pod "${words[@]}"
}

pod_is_ready() { docker exec pod "${probe[@]}"; }
pod_said() { docker logs pod 2>&1 | grep "$1" >/dev/null; }
gpu_shows() { [[ $(jq -c ".gpus[0]$1" /run/fake-nvml.json) == "$2" ]]; }
is_locked() { grep -qs 1500 /run/fake-nvml.json; }
waiter_has_ended() { [[ $(systemctl is-active dgx-tune-wait) == inactive ]]; }

test_the_daemonset_tunes_the_host_and_follows_the_driver_container() {
  local probe
  start_docker ubuntu:24.04
  fake_gpus 0
  rm /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1
  # A GPU that idles below the cap hides from verify that its lock is gone.
  jq '.gpus[0].power.limit_mw = 400000 | .gpus[0].power.default_mw = 400000
    | .gpus[0].clock_mhz = 345' /run/fake-nvml.json >gpus-at-start.json
  cp gpus-at-start.json /run/fake-nvml.json
  mkdir -p /run/nvidia/validations /etc/dgx-tune/profiles
  remember

  start_pod
  trap 'docker logs --tail 20 pod; docker logs driver || true' EXIT
  eventually pod_said 'NVML does not work'
  holds 2097152 vm.max_map_count
  [[ -s $STATE/journal.json ]] || fail "the journal is not on the host"
  expect 2 pod_is_ready

  start_driver_container
  eventually gpu_shows .power.limit_mw 700000
  eventually pod_is_ready
  expect 0 as_user dgx-tune verify

  put 65530 vm.max_map_count
  eventually grep -qx 2097152 /proc/sys/vm/max_map_count

  # A slip in the ConfigMap does not reach the node.
  echo 'no_such_key = 1' >>config/site.toml
  eventually pod_said no_such_key
  expect 1 pod_is_ready
  expect 0 dgx-tune verify -p site
  sed -i /no_such_key/d config/site.toml

  # A new ConfigMap, and then a driver that has lost nothing but the lock.
  echo 'locked_clocks = "1500MHz"' >>config/site.toml
  cp /run/fake-nvml.json gpus-without-lock.json
  eventually is_locked
  eventually pod_is_ready
  docker pause pod
  cp gpus-without-lock.json /run/fake-nvml.json
  touch $READY
  docker unpause pod
  eventually is_locked

  stop_driver_container
  expect 2 pod_is_ready
  start_driver_container
  eventually gpu_shows .power.limit_mw 700000
  eventually pod_is_ready
  docker stop --time 60 pod
  [[ $(docker inspect --format '{{.State.ExitCode}}' pod) == 0 ]] || fail "the pod was killed"

  # Without the pod, the boot unit lets kubelet start, and sets the GPUs when the driver has come.
  stop_driver_container
  start_unit dgx-tune
  expect 0 journalctl -o cat -u dgx-tune
  does_not_say Waiting
  start_driver_container
  eventually waiter_has_ended
  gpu_has 0 .power.limit_mw 700000

  chown user $DRIVER/usr/lib
  expect 2 dgx-tune verify
  says 'a user other than root could replace it'
  chown root $DRIVER/usr/lib
  rm /etc/dgx-tune/profiles/site.toml
  rolls_back_exactly
  gpu_has 0 .power.limit_mw 400000
  stop_driver_container
}
