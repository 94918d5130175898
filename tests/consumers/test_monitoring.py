"""The alert rules under promtool, fed with what the metrics service writes, and its two units."""

import re
import shlex
import shutil
import subprocess

import yaml
from prometheus_client.parser import text_string_to_metric_families

from machine import BINARY, GOVERNORS, PROFILE, PROJECT, SWAPPINESS, MachineTest

EXAMPLES = PROJECT / "docs/examples"
RULES = EXAMPLES / "dgx-tune-alerts.yml"
SERVICE = EXAMPLES / "dgx-tune-metrics.service"
TIMER = EXAMPLES / "dgx-tune-metrics.timer"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
SITE = "etc/dgx-tune/profiles/site.toml"
# Samples, five minutes apart, for a little over a day.
STEPS = 300


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def service_command():
    (line,) = re.findall(r"^ExecStart=(.*)", SERVICE.read_text().replace("\\\n", " "), re.M)
    return shlex.split(line)


class Alerts(MachineTest):
    def setUp(self):
        super().setUp()
        self.apply(PROFILE)

    def apply(self, profile):
        self.put(SITE, profile)
        self.tune("apply", "-p", "site")

    def series(self, code, steps=STEPS, then="", clock_step=300, job="node"):
        """One run of the service, as Prometheus stores it if each later run finds the same."""
        _, *arguments, option, _ = service_command()
        self.assertEqual(option, "--output")
        target = f'instance="n1",job="{job}"'
        series = [{"series": f"up{{{target}}}", "values": f"1+0x{STEPS}"}]
        for family in text_string_to_metric_families(self.tune(*arguments, code=code)):
            for sample in family.samples:
                labels = [f'{name}="{text}"' for name, text in sample.labels.items() if text]
                values = f"{sample.value:g}+0x{steps}"
                if sample.name.endswith("_timestamp_seconds"):
                    values = f"0+{clock_step}x{steps}"
                series.append({"series": f"{sample.name}{{{','.join([target, *labels])}}}",
                               "values": f"{values} {then}".strip()})
        return series

    def fires(self, series, **times):
        """For each time, such as at_10m, the summaries of all the alerts that fire then."""
        cases = []
        for time, firing in times.items():
            for name, rule in ALERTS.items():
                expected = []
                if name in firing:
                    summary, labels = firing[name]
                    expected.append({
                        "exp_labels": {"instance": "n1", "job": "node"} | labels | rule["labels"],
                        "exp_annotations": rule["annotations"] | {"summary": summary},
                    })
                cases.append({"eval_time": time.removeprefix("at_"), "alertname": name,
                              "exp_alerts": expected})
        test = self.scratch / "test.yml"
        test.write_text(yaml.safe_dump({
            "rule_files": [str(RULES)],
            "evaluation_interval": "5m",
            "tests": [{"interval": "5m", "input_series": series, "alert_rule_test": cases}],
        }))
        done = run("promtool", "test", "rules", test)
        self.assertEqual(done.returncode, 0, done.stdout)

    def test_the_rules_are_sound_and_in_the_manual(self):
        done = run("promtool", "check", "rules", "--lint-fatal", RULES)
        self.assertEqual(done.returncode, 0, done.stdout)
        manual = (PROJECT / "docs/fleets.md").read_text()
        self.assertEqual(re.findall(r"^\| `(DgxTune\w+)`", manual, re.M), list(ALERTS))

    def test_a_tuned_node_with_an_unsupported_knob_raises_none(self):
        self.fires(self.series(code=0), at_1h={}, at_25h={})

    def test_drift_on_two_cpus_is_one_alert(self):
        for governor in GOVERNORS:
            self.put(governor, "powersave")
        drift = {"DgxTuneDrift": ("cpu.governor on n1 is not as its profile wants",
                                  {"command": "verify", "tuner": "cpu", "knob": "cpu.governor"})}
        self.fires(self.series(code=1), at_5m={}, at_10m=drift)

    def test_missing_hardware(self):
        self.apply(PROFILE + "[expect]\nmemory = '2TiB'")
        labels = {"command": "verify", "tuner": "expect", "knob": "expect.memory"}
        self.fires(self.series(code=1), at_5m={},
                   at_10m={"DgxTuneUnexpectedHardware": ("n1 does not meet expect.memory", labels)})

    def test_a_failed_check_does_not_hide_a_knob_that_cannot_be_read(self):
        self.put("dev/kmsg", "0,1,9,-;watchdog: Watchdog detected hard LOCKUP on cpu 1")
        (self.root / SWAPPINESS).write_bytes(b"\xff\n")
        self.fires(self.series(code=1), at_5m={}, at_10m={
            "DgxTuneUnhealthy": ("n1 fails the check log.lockup",
                                 {"command": "verify", "check": "log.lockup"}),
            "DgxTuneCannotTell": ("dgx-tune cannot tell the state of n1", {"command": "verify"}),
        })

    def test_a_run_that_cannot_start(self):
        (self.root / SITE).unlink()
        self.fires(self.series(code=2), at_5m={}, at_10m={
            "DgxTuneCannotTell": ("dgx-tune cannot tell the state of n1", {"command": "verify"})})

    def test_what_awaits_a_restart_is_no_drift(self):
        self.put("lib/systemd/systemd", "")
        self.put("proc/stat", "btime 1")
        self.put("run/systemd/system/running", "")
        self.apply("systemd.limits.memlock = 'unlimited'")
        knob = "/etc/systemd/system.conf.d/zz-dgx-tune.conf"
        self.fires(self.series(code=1), at_23h={}, at_24h={"DgxTuneAwaitsRestart": (
            f"{knob} on n1 has awaited a restart for a day",
            {"command": "verify", "tuner": "systemd", "knob": knob})})

    def test_a_profile_that_changed_and_was_not_applied(self):
        self.put(SITE, PROFILE.replace("= 7", "= { at_most = 10 }"))
        self.fires(self.series(code=0), at_55m={}, at_1h={"DgxTuneProfileNotApplied": (
            "The profile's files on n1 have changed since the apply", {"command": "verify"})})

    def test_a_timer_that_has_stopped(self):
        self.fires(self.series(code=0, clock_step=0), at_20m={}, at_25m={"DgxTuneMetricsOld": (
            "dgx-tune has not run on n1 for over 15 minutes", {"command": "verify"})})

    def test_metrics_that_have_gone_or_never_came(self):
        summary = "node_exporter on n1 has no metrics of dgx-tune's"
        gone = self.series(code=0, steps=1, then="stale")
        self.fires(gone, at_20m={}, at_25m={"DgxTuneMetricsMissing": (summary, {})})
        self.fires(gone[:1], at_1h={})
        never = self.series(code=0, job="gpu-nodes")[:1]
        self.fires(never, at_10m={},
                   at_15m={"DgxTuneMetricsMissing": (summary, {"job": "gpu-nodes"})})
        self.fires([never[0] | {"values": f"0+0x{STEPS}"}], at_1h={})


class Units(MachineTest):
    def test_systemd_takes_them_beside_the_boot_unit(self):
        self.tune("apply", "-p", self.profile, "--persist")
        shutil.copytree("/lib/systemd/system", self.root / "lib/systemd/system", symlinks=True)
        for folder in ["usr/bin", "usr/local/bin"]:
            with self.subTest(folder):
                program = self.root / folder / "dgx-tune"
                program.parent.mkdir(parents=True)
                shutil.copy(BINARY, program)
                units = [shutil.copy(it, self.root / "etc/systemd/system")
                         for it in (SERVICE, TIMER)]
                done = run("systemd-analyze", "verify", f"--root={self.root}", "--man=no",
                           "--recursive-errors=no", *units)
                program.unlink()
                self.assertEqual((done.returncode, done.stdout), (0, ""))
