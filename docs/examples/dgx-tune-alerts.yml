# Prometheus alert rules: name this file under rule_files in prometheus.yml.
# They take the metrics to be written every five minutes, so 10m spans at least two runs.
groups:
  - name: dgx-tune
    rules:
      - alert: DgxTuneDrift
        # One alert for a knob, however many CPUs or GPUs have it.
        expr: >-
          count without (on, status)
          (dgx_tune_setting_ok{tuner!="expect", status!~"awaits_restart|unknown"} == 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.knob }} on {{ $labels.instance }} is not as its profile wants"
          description: "`dgx-tune verify` shows the values, and `dgx-tune apply` corrects drift."

      - alert: DgxTuneUnexpectedHardware
        expr: >-
          count without (on, status)
          (dgx_tune_setting_ok{tuner="expect", status!="unknown"} == 0)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not meet {{ $labels.knob }}"
          description: "`dgx-tune verify` names the device, and `dgx-tune doctor` looks for a fault."

      - alert: DgxTuneUnhealthy
        expr: count without (status) (dgx_tune_check_ok{status!="unknown"} == 0)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} fails the check {{ $labels.check }}"
          description: "`dgx-tune doctor` gives the evidence and the next step."

      - alert: DgxTuneCannotTell
        # Exit code 1 outranks 2, so the code alone would hide a hung driver behind any drift.
        expr: >-
          count without (tuner, knob, on, check, status) (
            dgx_tune_exit_code == 2
            or dgx_tune_setting_ok{status="unknown"}
            or dgx_tune_check_ok{status="unknown"}
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "dgx-tune cannot tell the state of {{ $labels.instance }}"
          description: "`dgx-tune verify --health` says what cannot be read, such as a profile or a GPU."

      - alert: DgxTuneAwaitsRestart
        expr: count without (on, status) (dgx_tune_setting_ok{status="awaits_restart"})
        for: 1d
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.knob }} on {{ $labels.instance }} has awaited a restart for a day"
          description: "`dgx-tune verify` says what has to restart."

      - alert: DgxTuneProfileNotApplied
        expr: dgx_tune_profile_stale == 1
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "The profile's files on {{ $labels.instance }} have changed since the apply"
          description: "`dgx-tune apply` takes the changes."

      - alert: DgxTuneMetricsOld
        # node_exporter goes on serving the last file, which may say that all is well.
        expr: time() - dgx_tune_last_run_timestamp_seconds > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "dgx-tune has not run on {{ $labels.instance }} for over 15 minutes"
          description: "See `systemctl status dgx-tune-metrics.timer dgx-tune-metrics.service`."

      - alert: DgxTuneMetricsMissing
        # Put in the job that scrapes your GPU nodes. In any other job, a node counts only for a
        # day after it last had the metrics.
        expr: >-
          (
            up{job="gpu-nodes"} == 1
            or (up == 1 and on (job, instance) max_over_time(dgx_tune_exit_code[1d]))
          )
          unless on (job, instance) dgx_tune_exit_code
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "node_exporter on {{ $labels.instance }} has no metrics of dgx-tune's"
          description: "Check that the timer runs, and that it writes to the textfile collector's folder."
