# Services under real systemd, through two boots. Each test goes on from the one before.

UNITS=/etc/systemd/system
DROP_IN=$UNITS/worker.service.d/zz-dgx-tune.conf
DEFAULTS=/etc/systemd/system.conf.d/zz-dgx-tune.conf

# service NAME COMMAND [LINE..]: an enabled service.
service() {
  printf '%s\n' '[Service]' "ExecStart=$2" "${@:3}" '[Install]' WantedBy=multi-user.target \
    >"/lib/systemd/system/$1.service"
  mkdir -p $UNITS/multi-user.target.wants
  ln -s "/lib/systemd/system/$1.service" $UNITS/multi-user.target.wants
}

property() { systemctl show -P "$1" "${@:2}"; }
last_load() { property UnitsLoadTimestampMonotonic; }
is() { [[ $(systemctl "is-$1" "$2" || true) == "$3" ]] || fail "$2 is not $3"; }

# has_limit SERVICE ROW AMOUNT: for its main process, soft and hard.
has_limit() {
  local table
  table=/proc/$(property MainPID "$1")/limits
  grep -qE "^Max $2 +$3 +$3 " "$table" || fail "$1 lacks $2 $3: $(<"$table")"
}

# Without the files that dgx-tune leaves alone, to be quick.
units() { find /etc/systemd -printf '%p %y %m %U:%G %l\n' -type f -exec cksum {} + | sort; }

boot --systemd --cpus 2

test_a_limit_awaits_the_restart_of_its_service() {
  local pid loaded
  # As containerd does with its shims, it leaves a process behind at each start.
  printf '#!/bin/sh\n(tail -f /dev/null &)\nexec sleep infinity\n' >/usr/local/bin/sleep-with-shim
  chmod +x /usr/local/bin/sleep-with-shim
  service worker /usr/local/bin/sleep-with-shim KillMode=process
  service idler '/bin/sleep infinity' Restart=always
  service slow '/bin/sleep infinity' 'ExecStop=/bin/sh -c "until [ -e /run/go ]; do sleep 0.2; done"'
  service early '/bin/sleep infinity' '[Unit]' Before=dgx-tune.service
  systemctl daemon-reload
  systemctl start worker idler slow
  files | sort >first
  pid=$(property MainPID worker)
  loaded=$(last_load)

  profile '[services.worker]' 'oom_score_adjust = -500' \
    'limits = { memlock = "unlimited", stack = "64MiB", nofile = 70000, nproc = 5000, core = 4 }'
  expect 0 dgx-tune apply -p ./p.toml --format json
  reports $DROP_IN awaits_restart
  expect 1 dgx-tune verify
  says 'daemon-reload && sudo systemctl restart worker.service'
  [[ $(property MainPID worker) == "$pid" && $(last_load) == "$loaded" ]]

  systemctl daemon-reload
  systemctl restart worker
  eventually as_nobody dgx-tune verify
  has_limit worker 'locked memory' unlimited
  has_limit worker 'stack size' 67108864
  has_limit worker 'open files' 70000
  has_limit worker processes 5000
  has_limit worker 'core file size' 4096
  holds -500 "/proc/$(property MainPID worker)/oom_score_adj"

  expect 0 dgx-tune rollback --format json
  reports $DROP_IN awaits_restart
  files | sort | diff first -
  systemctl daemon-reload
  systemctl restart worker
  expect 0 dgx-tune rollback
  does_not_say 'worker'
}

test_a_service_goes_off_and_on_without_a_reload() {
  local loaded
  loaded=$(last_load)
  units >first_units
  profile '[services.idler]' 'enabled = false'
  expect 0 dgx-tune apply -p ./p.toml
  is active idler inactive
  is enabled idler masked
  expect 0 dgx-tune verify
  rolls_back_exactly first_units units
  is active idler active
  is enabled idler enabled
  [[ $(last_load) == "$loaded" ]]

  expect 2 dgx-tune apply -p ./p.toml --set services.dbus.enabled=false
  expect 2 dgx-tune apply -p ./p.toml --set services.lab.enabled=false
  says 'runs inside lab.service'
}

is_stopping() { [[ $(property ActiveState slow) == deactivating ]]; }
awaits_start() { systemctl list-jobs --no-legend | grep 'slow.service *start'; }

test_a_stop_that_outlives_a_kill_is_undone() {
  local pid
  profile '[services.slow]' 'enabled = false'
  dgx-tune apply -p ./p.toml &
  pid=$!
  eventually is_stopping
  kill -KILL $pid
  wait $pid || true
  dgx-tune rollback &
  pid=$!
  eventually awaits_start
  touch /run/go
  wait $pid
  is active slow active
  unchanged first_units units
}

test_defaults_and_a_mask_are_left_for_the_next_boot() {
  profile '[services.idler]' 'enabled = false' '[services.early]' 'enabled = false' \
    '[systemd]' 'limits.memlock = "unlimited"' 'numa_policy = "interleave"' 'numa_mask = "0-1"'
  expect 0 dgx-tune apply -p ./p.toml --persist --format json
  reports $DEFAULTS awaits_restart
  expect 1 dgx-tune verify
  # The boot unit then has to stop a service that it has waited for.
  rm $UNITS/early.service
}

boot --systemd --cpus 2

test_they_hold_after_the_boot_and_linger_after_a_rollback() {
  is active dgx-tune active
  is active idler inactive
  is active early inactive
  has_limit worker 'locked memory' unlimited
  grep -q ' interleave:0-1 ' "/proc/$(property MainPID worker)/numa_maps"
  expect 0 dgx-tune verify

  expect 0 dgx-tune rollback --format json
  reports $DEFAULTS awaits_restart
  reports $UNITS/idler.service awaits_restart
  files | sort | diff first -
  is active early active
  expect 1 systemctl start idler
  systemctl daemon-reload
  systemctl restart idler
  expect 0 dgx-tune rollback
  does_not_say idler
  says 'reboot is required'
}
