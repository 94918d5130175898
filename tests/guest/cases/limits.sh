# The limits besides memlock and nofile, as the real pam_limits gives them to a login.

# The guest's packages were never configured, so the files that this one includes are missing.
allow_logins() {
  : >/etc/pam.d/other
  remember
}

# The soft and hard limits of stack, processes, core files and rss.
login_limits() {
  expect 0 runuser -u nobody -- bash -c 'ulimit -Ss; ulimit -Hs; ulimit -Su; ulimit -Hu
    ulimit -Sc; ulimit -Hc; ulimit -Sm; ulimit -Hm'
  output=${output//$'\n'/ }
}

test_a_login_gets_each_limit() {
  allow_logins
  echo '* - rss 4096' >>/etc/security/limits.conf
  remember
  profile '[devices.limits]' 'stack = 1024' 'nproc = 256' 'core = 2048' 'rss = "unlimited"'
  expect 0 dgx-tune apply -p ./p.toml
  login_limits
  says '^1024 1024 256 256 2048 2048 unlimited unlimited$'
  rolls_back_exactly
}

test_a_bound_that_is_met_changes_no_login() {
  local untuned
  allow_logins
  login_limits
  untuned=$output
  profile '[devices.limits]' 'stack = { at_least = 4096 }' 'nproc = { at_least = 300 }' \
    'core = { at_least = 0 }' 'rss = { at_least = 1 }'
  expect 0 dgx-tune apply -p ./p.toml
  login_limits
  says "^$untuned\$"
  profile '[devices.limits]' 'nproc = { at_most = 4000000 }'
  expect 0 dgx-tune apply -p ./p.toml
  login_limits
  says "^$untuned\$"
  does_not_say '^[^ ]* [^ ]* unlimited'
  rolls_back_exactly
}

test_our_maxlogins_replaces_an_earlier_line_of_either_type() {
  allow_logins
  echo '* hard maxlogins 0' >>/etc/security/limits.conf
  remember
  expect 1 runuser -u nobody -- true
  expect 0 runuser -u root -- true
  for value in '{ at_least = 4 }' '"unlimited"'; do
    profile '[devices.limits]' "maxlogins = $value"
    expect 0 dgx-tune apply -p ./p.toml
    expect 0 runuser -u nobody -- true
  done
  echo '* soft maxlogins 0' >/etc/security/limits.d/zzz.conf
  expect 1 runuser -u nobody -- true
  expect 1 dgx-tune verify
  rm /etc/security/limits.d/zzz.conf
  rolls_back_exactly
}
