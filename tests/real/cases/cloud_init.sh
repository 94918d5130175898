# docs/examples/cloud-init.yml under cloud-init, through three boots of one machine. Its only data
# source is a folder on the disk. The metrics timer is enabled too, for its place in the boot.

SEED=/var/lib/cloud/seed/nocloud
METRICS=/var/lib/prometheus/node-exporter/dgx-tune.prom

cloud_init_has_finished() { [[ -e /run/cloud-init/result.json ]]; }

boot

test_the_image_is_prepared() {
  has_line /etc/cloud/cloud.cfg.d/99_lab.cfg 'datasource_list: [NoCloud]'
  mkdir -p $SEED
  cp "$EXAMPLES/cloud-init.yml" $SEED/user-data
  printf 'instance-id: lab\nlocal-hostname: node1\n' >$SEED/meta-data
  rm /etc/cloud/cloud-init.disabled
  holds 60 vm.swappiness
}

boot

test_the_first_boot_writes_the_profile_and_applies_it() {
  eventually cloud_init_has_finished
  expect 0 cloud-init status --long
  says 'status: done'
  says DataSourceNoCloud
  holds 1 vm.swappiness
  expect 0 dgx-tune verify
  says 'profile site'

  example docs/fleets.md 'systemctl enable' >install.sh
  (cd "$EXAMPLES" && bash -e "$OLDPWD/install.sh")
  eventually test -e $METRICS
  rm $METRICS
}

boot

test_a_later_boot_is_tuned_before_the_metrics_are_written() {
  eventually test -e $METRICS
  has_line $METRICS 'dgx_tune_exit_code{command="verify"} 0'
  holds 1 vm.swappiness
  expect 0 systemctl is-active dgx-tune
  expect 0 journalctl --no-pager --boot
  does_not_say 'ordering cycle'
  eventually cloud_init_has_finished
  expect 0 dgx-tune rollback
  holds 60 vm.swappiness
}
