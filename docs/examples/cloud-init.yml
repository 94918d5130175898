#cloud-config
# For an image that has dgx-tune installed. runcmd runs once; --persist covers each later boot.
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
