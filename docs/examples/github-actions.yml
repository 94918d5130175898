# .github/workflows/gpu-smoke.yml, for a self-hosted runner that has dgx-tune installed.
name: GPU smoke check
on: [push]
jobs:
  verify:
    runs-on: [self-hosted, linux]
    timeout-minutes: 5
    steps:
      - name: The runner is tuned and healthy
        run: dgx-tune verify --health --format junit --output dgx-tune.xml
      - name: Say what is wrong
        if: failure()
        run: dgx-tune verify --health --quiet
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: dgx-tune
          path: dgx-tune.xml
