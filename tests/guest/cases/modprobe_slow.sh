# Module options under kills, and with the real update-initramfs.
boot --cpus 2

OPTIONS=/etc/modprobe.d/zz-dgx-tune.conf

modprobe_d() { find /etc/modprobe.d -printf '%p %m\n' 2>/dev/null || true; }

tune() { dgx-tune apply -p ./p.toml >/dev/null; }

test_apply_and_rollback_killed_at_every_point() {
  profile '[modprobe.dummy]' 'numdummies = 3' '[sysctl]' 'vm.swappiness = 7'
  sweep modprobe_d 3 tune dgx-tune rollback
  # strace would count modinfo's writes among ours.
  STRACE+=(-b execve)
  sweep modprobe_d 3 empty_run_folder dgx-tune apply -p ./p.toml
}

image_has_our_file() { [[ $(lsinitramfs "$IMAGE") == *"${OPTIONS#/}"* ]]; }

is_making_an_image() { [[ -e $IMAGE.dpkg-bak && -e $(echo /var/tmp/mkinitramfs_*)$OPTIONS ]]; }

test_the_image_follows_the_file_even_after_a_kill() {
  local pid
  IMAGE=/boot/initrd.img-$(uname -r)
  printf 'MODULES=list\nCOMPRESS=gzip\nCOMPRESSLEVEL=1\n' >/etc/initramfs-tools/conf.d/small
  # Nothing boots from this image, and its hooks take most of the time.
  mount -t tmpfs tmpfs /usr/share/initramfs-tools/hooks
  echo dummy >>/etc/initramfs-tools/modules
  expect 0 update-initramfs -c -k "$(uname -r)"
  chmod 600 "$IMAGE"
  remember
  profile '[modprobe.dummy]' 'numdummies = 3'
  expect 0 dgx-tune apply -p ./p.toml
  image_has_our_file || fail "the image lacks the file"
  expect 0 as_nobody dgx-tune verify
  rolls_back_exactly
  ! image_has_our_file || fail "the image keeps the file"

  # The orphan has copied our file by the time of the kill, and goes on to install its image.
  dgx-tune apply -p ./p.toml &
  pid=$!
  eventually is_making_an_image
  kill -KILL $pid
  wait $pid || true
  expect 1 as_nobody dgx-tune verify
  says 'may hold other module options'
  rolls_back_exactly
  flock /run/dgx-tune/initramfs.lock true
  ! image_has_our_file || fail "the orphan's image has won"
  expect 0 ls /boot
  does_not_say 'new|bak'
}
