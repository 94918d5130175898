#cloud-config
# For an image that has dgx-tune installed. runcmd runs once; --persist covers each later boot.
# It is found in /usr/bin or /usr/local/bin, which are both on cloud-init's PATH.
write_files:
  - path: /etc/dgx-tune/profiles/site.toml
    permissions: "0644"
    content: |
      description = "Our GPU nodes"
      extends = ["auto"]

      [sysctl]
      vm.swappiness = 1
runcmd:
  - [dgx-tune, apply, --profile, site, --persist]
