# .github/workflows/gpu-smoke.yml, for a self-hosted runner that has dgx-tune installed.
# It is found in /usr/bin or /usr/local/bin, which are both on a runner's default PATH.
# Where only root can read the kernel log, its checks are skipped; --strict would fail on that.
name: GPU smoke check
on: [push]
jobs:
  verify:
    runs-on: [self-hosted, linux]
    timeout-minutes: 5
    steps:
      - name: The runner is tuned and healthy
        run: dgx-tune verify --profile site --with-leases --health --format junit --output dgx-tune.xml
      - name: Say what is wrong
        if: failure()
        run: dgx-tune verify --profile site --with-leases --health --quiet
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: dgx-tune
          path: dgx-tune.xml
