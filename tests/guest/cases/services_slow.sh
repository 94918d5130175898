# Services under real systemd: sshd's OOM score, a stop that hangs, and a kill at every point.

boot --systemd --cpus 2

APPLY=(dgx-tune apply -p ./p.toml)

units() {
  find /etc/systemd -printf '%p %y %m %U:%G %l\n' -type f -exec cksum {} + | sort
  find /run/systemd/units -name '*:idler.service'
}

score_of_a_login() {
  ssh -q -o StrictHostKeyChecking=no -i /root/key 127.0.0.1 cat /proc/self/oom_score_adj
}

test_sshd_hands_its_score_on_to_logins() {
  ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
  ssh-keygen -q -t ed25519 -N '' -f /root/key
  install -D /root/key.pub /root/.ssh/authorized_keys
  ip link set lo up
  profile '[services.ssh]' 'oom_score_adjust = -100'
  expect 0 "${APPLY[@]}"
  says 'every login'
  systemctl daemon-reload
  systemctl start ssh
  holds -1000 "/proc/$(systemctl show -P MainPID ssh)/oom_score_adj"
  [[ $(score_of_a_login) == -100 ]]
  expect 0 dgx-tune verify
  expect 0 dgx-tune rollback
  says 'logins may still get'
}

release_once_a_start_waits() {
  until systemctl list-jobs --no-legend | grep 'stuck.service *start'; do sleep 5; done
  touch /run/go
}

test_a_stop_that_hangs_is_given_up_and_taken_back() {
  printf '%s\n' '[Service]' 'ExecStart=/bin/sleep infinity' TimeoutStopSec=infinity \
    'ExecStop=/bin/sh -c "until [ -e /run/go ]; do sleep 2; done"' \
    >/lib/systemd/system/stuck.service
  systemctl start stuck
  remember
  release_once_a_start_waits &
  profile '[services.stuck]' 'enabled = false'
  expect 1 "${APPLY[@]}"
  says 'did not stop within 120 seconds'
  systemctl is-active stuck
  unchanged
}

tune() { empty_run_folder && "${APPLY[@]}" >/dev/null; }

start() {
  # An administrator's own unit, whose file the mask replaces. The sweeps start it very often.
  printf '%s\n' '[Unit]' StartLimitIntervalSec=0 '[Service]' 'ExecStart=/bin/sleep infinity' \
    >/etc/systemd/system/idler.service
  systemctl start idler
  profile '[services.idler]' 'enabled = false' '[services.irqbalance]' 'limits.core = 0' \
    '[systemd]' 'limits.memlock = "unlimited"'
  remember
}

test_apply_killed_at_every_point() {
  start
  sweep units 5 empty_run_folder "${APPLY[@]}"
}

test_rollback_killed_at_every_point() {
  start
  sweep units 5 tune dgx-tune rollback
}
