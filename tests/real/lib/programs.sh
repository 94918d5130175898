# Words that start Debian's own programs. Whatever a test starts is stopped after it.
# Most of them write to /etc, so call `remember` after them and before `rolls_back_exactly`.

# The ordinary user, who is in the groups sudo and docker.
USER_HOME=/home/user

# as_user COMMAND..: with a bare environment and without PAM, in the user's home.
as_user() {
  env -i -C $USER_HOME HOME=$USER_HOME USER=user LOGNAME=user PATH=/usr/local/bin:/usr/bin:/bin \
    setpriv --reuid=user --regid=user --init-groups "$@"
}

# start_unit UNIT..: as their files in /etc now define them.
start_unit() {
  systemctl daemon-reload
  systemctl start "$@" || fail "$* did not start: $(journalctl --no-pager -n 30)"
}

start_sshd() { start_unit ssh; }

# over_ssh COMMAND: as `ssh host command` runs it, in a shell that is no login shell.
over_ssh() { ssh -n -o BatchMode=yes user@node1 "$@"; }

# in_ssh_login COMMAND: typed into a login shell. Debian's greeting is left out.
in_ssh_login() {
  touch $USER_HOME/.hushlogin
  ssh -T -o BatchMode=yes user@node1 <<<"$1"
}

start_cron() { start_unit cron; }

start_node_exporter() {
  start_unit prometheus-node-exporter
  eventually scrape >/dev/null
}

scrape() { curl --silent --fail http://127.0.0.1:9100/metrics; }

# start_slurm [LINE..]: one node, node1, of two sockets. The lines are added to slurm.conf.
start_slurm() {
  cat >/etc/slurm/slurm.conf <<END
ClusterName=lab
SlurmctldHost=node1
SlurmUser=slurm
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
MpiDefault=none
MessageTimeout=90
NodeName=node1 Sockets=2 CoresPerSocket=$(($(nproc) / 2)) ThreadsPerCore=1
PartitionName=main Nodes=node1 Default=YES OverSubscribe=YES:32
END
  printf '%s\n' "$@" >>/etc/slurm/slurm.conf
  start_unit munge
  systemctl start slurmctld slurmd
  eventually node_has_registered
}

node_state() { sinfo --noheader --nodes=node1 --format=%T; }
node_is() { [[ $(node_state) == "$1" ]]; }
node_has_registered() { [[ $(node_state) =~ ^(idle|drained)$ ]]; }
queue_is_empty() { [[ ! $(squeue --noheader) ]]; }

# start_docker [TAG..]: with an image `lab`, which also gets these names. Containers have no bridge.
start_docker() {
  local tag
  mkdir -p /etc/docker
  echo '{"bridge": "none", "iptables": false, "ip6tables": false,
    "ip-forward": false, "ip-masq": false}' >/etc/docker/daemon.json
  start_unit docker
  [[ -e /var/lib/docker/has-lab-image ]] || import_image
  for tag; do docker tag lab "$tag"; done
}

# BusyBox, bash and the libraries that dgx-tune needs, but not dgx-tune itself.
import_image() {
  local root=/run/image library
  mkdir -p $root/{bin,etc/profile.d,root,run,tmp,usr/bin,usr/local/bin,var/lib}
  cp /bin/busybox /bin/bash $root/bin
  chroot $root /bin/busybox --install -s /bin 2>/dev/null
  ln -s /bin/env $root/usr/bin/env
  for library in $(ldd /bin/bash /usr/local/bin/dgx-tune | grep -oE '/lib[^ ]*' | sort -u); do
    cp --parents "$library" $root
  done
  tar -c -C $root . | docker import - lab >/dev/null
  rm -r $root
  touch /var/lib/docker/has-lab-image
}

# fake_gpus NODE..: an H100 on each of these NUMA nodes, on the PCI bus and in the fake NVML.
fake_gpus() {
  local number gpus=()
  gpus_on_nodes "$@"
  for ((number = 1; number <= $#; number++)); do gpus+=("$(fake_gpu $number)"); done
  echo "{\"version\": \"580.95.05\", \"cuda_version\": 13000,
    \"gpus\": [$(IFS=, && echo "${gpus[*]}")]}" >/run/fake-nvml.json
  install -m 644 /mnt/bin/libnvidia-ml.so.1 /usr/lib/x86_64-linux-gnu
}

fake_gpu() {
  cat <<END
{"uuid": "GPU-0000000$1-1111-2222-3333-444444444444", "address": "0000:0$1:00.0",
 "name": "NVIDIA H100 80GB HBM3", "device_id": 9008, "compute_capability": [9, 0],
 "memory_mib": 81559, "mig": false, "clock_mhz": 1980, "max_clock_mhz": 1980,
 "power": {"limit_mw": 700000, "default_mw": 700000, "min_mw": 200000, "max_mw": 700000}}
END
}

# gpu_has INDEX JQ_PATH VALUE: by the fake driver's own state, as in `gpu_has 0 .persistence true`.
gpu_has() {
  local value
  value=$(jq -c ".gpus[$1]$2" /run/fake-nvml.json)
  [[ $value == "$3" ]] || fail "GPU $1 has $2 = $value, expected $3"
}

# site_profile LINE..: writes the profile `site`, which the manual's examples name.
site_profile() {
  mkdir -p /etc/dgx-tune/profiles
  printf '%s\n' "$@" >/etc/dgx-tune/profiles/site.toml
}
