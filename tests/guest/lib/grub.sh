# The words of the tests that boot through GRUB.

GRUB_CFG=/boot/grub/grub.cfg
DROP_IN=/etc/default/grub.d/zz-dgx-tune.cfg

# The judge of /etc and GRUB's own folder, with the mode of each file.
boot_files() {
  {
    files
    find /boot/grub -maxdepth 1 -printf '%p %y %m %U:%G\n' -type f -exec cksum {} +
  } | sort
}

# boots_with WORDS: the command line is that of the first boot, and then these.
boots_with() { holds "$(<first_cmdline)${1:+ $1}" /proc/cmdline; }
