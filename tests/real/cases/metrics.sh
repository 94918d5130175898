# The timer and the cron line of docs/fleets.md, read by Debian's node_exporter.

TEXTFILES=/var/lib/prometheus/node-exporter
SITE=/etc/dgx-tune/profiles/site.toml

tune_and_export() {
  site_profile '[sysctl]' 'vm.swappiness = 7'
  expect 0 dgx-tune apply -p site
  start_node_exporter
  local process
  process=$(systemctl show --value -p MainPID prometheus-node-exporter)
  [[ $(stat -c %U "/proc/$process") == prometheus ]] || fail "node_exporter is not its own user"
}

# exports LINE..: node_exporter has read the file without an error, and serves each line.
exports() {
  local line
  scrape >metrics
  has_line metrics 'node_textfile_scrape_error 0'
  for line; do grep -qxF -- "$line" metrics || fail "no '$line' in: $(grep ^dgx_tune metrics)"; done
}

exit_code() { echo "dgx_tune_exit_code{command=\"verify\"} $1"; }

# swappiness STATUS VALUE
swappiness() {
  local labels='command="verify",knob="vm.swappiness",on=""'
  echo "dgx_tune_setting_ok{$labels,status=\"$1\",tuner=\"sysctl\"} $2"
}

file_has() { grep -qsxF "$1" $TEXTFILES/dgx-tune.prom; }

# follows_the_machine NEXT_RUN: that command brings on the next run, and takes its exit code.
follows_the_machine() {
  exports "$(exit_code 0)" "$(swappiness ok 1)"
  grep -q '^dgx_tune_check_ok.*check="log.oom".*status="ok"' metrics || fail "no kernel log was read"

  put 33 vm.swappiness
  "$1" 1
  exports "$(exit_code 1)" "$(swappiness drift 0)"

  # What the last good run found must not be served after a failure.
  mv $SITE site.toml
  "$1" 2
  exports "$(exit_code 2)"
  ! grep '^dgx_tune_setting_ok' metrics || fail "an earlier run's knobs are still served"

  mv site.toml $SITE
  expect 0 dgx-tune apply
  "$1" 0
  exports "$(exit_code 0)" "$(swappiness ok 1)"
  [[ $(ls -A $TEXTFILES) == dgx-tune.prom ]] || fail "left behind: $(ls -A $TEXTFILES)"
}

service_is() { [[ $(systemctl show --value -p ActiveState dgx-tune-metrics.service) == "$1" ]]; }

next_timer_run() {
  eventually file_has "$(exit_code "$1")"
  if (($1 == 2)); then eventually service_is failed; else eventually service_is inactive; fi
}

# Cron's next run is at a full five minutes, so the guest's clock is moved to just before that.
next_cron_run() {
  systemctl stop cron
  date --set "@$((($(date +%s) / 300 + 2) * 300 - 6))"
  start_cron
  eventually file_has "$(exit_code "$1")"
}

test_the_timer() {
  tune_and_export
  example docs/fleets.md 'systemctl enable' >install.sh
  (cd "$EXAMPLES" && bash -e "$OLDPWD/install.sh")
  next_timer_run 0
  expect 0 systemctl show -p TimersMonotonic -p NextElapseUSecMonotonic dgx-tune-metrics.timer
  says 'OnUnitActiveUSec=5min'
  does_not_say 'NextElapseUSecMonotonic=(infinity|0)'

  # The five minutes are shortened, so that the timer itself starts each later run.
  mkdir /etc/systemd/system/dgx-tune-metrics.timer.d
  printf '[Timer]\nOnUnitActiveSec=6\nAccuracySec=1\n' >/etc/systemd/system/dgx-tune-metrics.timer.d/fast.conf
  systemctl daemon-reload
  follows_the_machine next_timer_run
}

test_the_cron_line() {
  tune_and_export
  example docs/fleets.md '*/5 * * * *' >"$(inline_example docs/fleets.md /etc/cron.d/)"
  # Some installers give node_exporter's user the folder.
  chown prometheus: $TEXTFILES
  next_cron_run 0
  follows_the_machine next_cron_run
}
