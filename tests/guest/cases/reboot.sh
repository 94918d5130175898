# One machine through six boots under systemd. Each test goes on from the one before.

UNITS=/etc/systemd/system
WORKLOADS=(docker kubelet slurmd)
GOVERNOR=$CPU/cpufreq/policy0/scaling_governor

# stand_in NAME SCRIPT [UNIT_LINE]: an enabled oneshot service.
stand_in() {
  printf '#!/bin/sh\n%s\n' "$2" >"/usr/local/sbin/$1"
  chmod +x "/usr/local/sbin/$1"
  printf '%s\n' '[Unit]' "${3:-}" '[Service]' Type=oneshot RemainAfterExit=yes \
    "ExecStart=/usr/local/sbin/$1" '[Install]' WantedBy=multi-user.target >"$UNITS/$1.service"
  mkdir -p $UNITS/multi-user.target.wants
  ln -s "$UNITS/$1.service" $UNITS/multi-user.target.wants
}

# Units that follow multi-user.target start beside the tests.
settled() { ! systemctl list-jobs --no-legend | grep -qv lab.service; }

# The program that the unit starts.
boot_program() { sed -n 's/^ExecStart=\([^ ]*\).*/\1/p' $UNITS/dgx-tune.service; }

not_tuned() {
  eventually settled
  holds 60 vm.swappiness
  holds powersave "$GOVERNOR"
  holds always "$THP/enabled"
}

boot --systemd --cpus 2

test_an_active_tuned_profile_is_named() {
  mkdir /etc/tuned/site
  printf '[sysctl]\nvm.swappiness=45\n' >/etc/tuned/site/tuned.conf
  echo site >/etc/tuned/active_profile
  echo manual >/etc/tuned/profile_mode
  systemctl start tuned
  eventually grep -qx 45 /proc/sys/vm/swappiness
  expect 0 dgx-tune apply -p "$EVERYTHING"
  says /etc/tuned/site/tuned.conf:2
  expect 0 dgx-tune rollback
  holds 45 vm.swappiness
  systemctl is-active tuned
}

# shellcheck disable=SC2016 # the point is that nothing expands it
test_systemd_reads_the_drop_in_from_env() {
  local text='a "b" %h 100% $HOME ${HOME} it'\''s; #é'
  profile '[env]' "GREETING = '''$text'''" 'NCCL_PXN_DISABLE = { value = 1, scope = "job" }'
  mkdir -p /run/systemd/system/job.service.d
  printf '%s\n' '[Service]' Type=oneshot ExecStart=/usr/bin/env StandardOutput=file:/run/job.saw \
    >/run/systemd/system/job.service
  dgx-tune env -p ./p.toml --for systemd >/run/systemd/system/job.service.d/dgx-tune.conf
  systemctl start job
  has_line /run/job.saw "GREETING=$text"
  has_line /run/job.saw NCCL_PXN_DISABLE=1
}

test_vendor_units_are_named() {
  local unit
  # They dawdle, so that only ordering can put dgx-tune after them.
  stand_in nv-cpu-governor "sleep 2; echo powersave | tee $CPU/cpufreq/policy*/scaling_governor"
  stand_in nvidia-persistenced 'sleep 2; cp /proc/sys/vm/swappiness /run/nvidia-persistenced.saw'
  # After this one and before docker would be a cycle.
  stand_in sku-customizations 'sleep 1; echo NCCL_IB_TC=106 >/etc/nccl.conf' After=docker.service
  for unit in "${WORKLOADS[@]}"; do
    stand_in "$unit" "cat /proc/sys/vm/swappiness $GOVERNOR >/run/$unit.saw"
  done
  echo NCCL_IB_TC=106 >/etc/nccl.conf
  echo 'vm.max_map_count = 100000' >/etc/sysctl.d/90-site.conf
  expect 0 dgx-tune plan -p "$EVERYTHING"
  says sku-customizations
  does_not_say 90-site.conf
  # Owners that lose are listed only on request.
  expect 0 dgx-tune plan -v -p "$EVERYTHING"
  says /etc/sysctl.d/90-site.conf:1
  profile '[cpu]' 'governor = "ondemand"'
  expect 0 dgx-tune plan -v -p ./p.toml
  says nv-cpu-governor
}

test_the_unit_runs_no_binary_that_a_user_can_replace() {
  files | sort >untouched
  install -d -o 65534 /home/user
  install -o 65534 /usr/local/bin/dgx-tune /home/user
  cp "$EVERYTHING" p.toml
  expect 0 /home/user/dgx-tune apply -p ./p.toml --persist
  local path
  path=$(realpath "$(boot_program)")
  cmp "$path" /home/user/dgx-tune
  while [[ $path ]]; do
    [[ $(find "$path" -maxdepth 0 -user root ! -perm /022) ]] || fail "a user can replace $path"
    path=${path%/*}
  done
  # The next boot must need neither.
  rm -r /home/user p.toml
}

boot --systemd --cpus 2

test_the_boot_tunes_after_vendors_and_before_workloads() {
  local unit
  eventually settled
  expect 0 journalctl -b -o cat
  does_not_say 'ordering cycle'
  everything_is_tuned
  holds 60 /run/nvidia-persistenced.saw
  for unit in "${WORKLOADS[@]}"; do holds $'7\nperformance' "/run/$unit.saw"; done
  expect 0 dgx-tune verify
}

test_verify_sees_that_the_units_program_has_gone() {
  mv "$(boot_program)" /var/tmp/program
  expect 1 dgx-tune verify
  says 'which is gone'
  mv /var/tmp/program "$(boot_program)"
}

test_verify_sees_that_a_drop_in_has_broken_the_unit() {
  local folder=$UNITS/dgx-tune.service.d
  mkdir $folder
  printf '%s\n' '[Service]' ExecStart= 'ExecStart=/usr/bin/dgx-tune boot' >$folder/wait.conf
  systemctl daemon-reload
  expect 1 systemctl restart dgx-tune
  expect 1 dgx-tune verify
  says '/usr/bin/dgx-tune, which is gone'
  sed -i "s|/usr/bin/dgx-tune|$(boot_program)|" $folder/wait.conf
  systemctl daemon-reload
  expect 0 systemctl restart dgx-tune
  expect 0 dgx-tune verify
  rm -r $folder
  systemctl daemon-reload
}

test_a_vendors_rewrite_of_nccl_conf_is_followed() {
  has_line /etc/nccl.conf NCCL_IB_TC=106
  has_line /etc/nccl.conf NCCL_DEBUG=WARN
}

test_the_unit_has_a_timeout_and_no_undo_on_stop() {
  expect 0 systemctl show -p TimeoutStartUSec -p Type -p Result dgx-tune
  says 'TimeoutStartUSec=[0-9]'
  says Type=oneshot
  says Result=success
  systemctl stop dgx-tune
  everything_is_tuned
}

# Their effect shows at the last boot.
test_later_changes_reach_the_boot_copy() {
  profile '[sysctl]' 'vm.vfs_cache_pressure = 50' 'net.ipv4.tcp_congestion_control = "bbr"'
  expect 0 dgx-tune apply -p "$EVERYTHING" -p ./p.toml
  says boot
  expect 0 dgx-tune rollback --only numa
  says boot
  holds 0 vm.zone_reclaim_mode
}

boot --systemd --cpus 2 --append dgx-tune=off

test_the_kernel_command_line_turns_it_off() {
  not_tuned
  expect 0 journalctl -b -o cat -u dgx-tune
  says dgx-tune=off

  # For the next boot. The folder's name makes it a drop-in for dgx-tune-late.service too.
  mkdir $UNITS/dgx-.service.d
  printf '%s\n' '[Service]' ExecStart= \
    "ExecStart=strace -P $MIDWAY -e inject=write:signal=KILL $(boot_program) boot" \
    >$UNITS/dgx-.service.d/kill.conf
}

boot --systemd --cpus 2

test_a_killed_boot_run_holds_nothing_up() {
  eventually settled
  rm -r $UNITS/dgx-.service.d
  expect 0 systemctl show -p Result dgx-tune
  says signal
  holds 60 vm.swappiness
  systemctl is-active docker
}

boot --systemd --cpus 2

test_the_next_boot_skips_and_says_so() {
  not_tuned
  expect 0 journalctl -b -o cat -u dgx-tune
  says skipped
  expect '0|1' dgx-tune status
  says skipped

  # The next boot is a clone's, with other defaults, and a kernel that lacks one wanted value.
  printf '%032d\n' 2 >/etc/machine-id
  echo 'vm.swappiness = 33' >/etc/sysctl.d/91-clone.conf
  find /lib/modules -name 'tcp_bbr.ko*' -delete
}

boot --systemd --cpus 2

test_a_clone_gets_the_latest_target_past_a_failed_knob() {
  eventually settled
  holds cubic net.ipv4.tcp_congestion_control
  holds 7 vm.swappiness
  holds 50 vm.vfs_cache_pressure
  holds performance "$GOVERNOR"
  holds 0 vm.zone_reclaim_mode
  expect 0 journalctl -b -o cat -u dgx-tune
  says tcp_congestion_control
}

test_no_persist_removes_the_units_and_keeps_the_tuning() {
  expect 0 dgx-tune apply -p "$EVERYTHING" --no-persist
  everything_is_tuned
  expect 0 find $UNITS -name '*dgx-tune*'
  does_not_say .
}

files_of_the_image() {
  rm /etc/sysctl.d/91-clone.conf
  printf '%032d\n' 1 >/etc/machine-id
  files | sort
}

test_rollback_removes_the_units_and_restores_this_boots_values() {
  expect 0 dgx-tune apply --persist
  [[ -L $UNITS/multi-user.target.wants/dgx-tune.service ]] || fail "the unit is not enabled"
  rolls_back_exactly untouched files_of_the_image
  holds 33 vm.swappiness
  holds 100000 vm.max_map_count
  holds powersave "$GOVERNOR"
}
