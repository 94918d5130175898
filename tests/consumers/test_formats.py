"""The output of verify and doctor, read by junitparser and promtool."""

import re
import subprocess

from junitparser import JUnitXml
from prometheus_client.parser import text_string_to_metric_families

from machine import GOVERNORS, PROJECT, SWAPPINESS, MachineTest

AWKWARD = 'a<b>&"c"\\ \x1b[1m ]]> é'


class Formats(MachineTest):
    def setUp(self):
        super().setUp()
        self.tune("apply", "-p", self.profile)

    def junit(self, *arguments, code):
        """Each case's name, and its kinds of result."""
        text = self.tune(*arguments, "--format=junit", code=code)
        (suite,) = JUnitXml.fromstring(text.encode())
        cases = {case.name: [type(result).__name__ for result in case.result] for case in suite}
        kinds = [kind for results in cases.values() for kind in results]
        self.assertEqual(
            (suite.tests, suite.failures, suite.errors, suite.skipped),
            (len(cases), *map(kinds.count, ["Failure", "Error", "Skipped"])))
        return cases

    def samples(self, text):
        done = subprocess.run(["promtool", "check", "metrics"],
                              input=text, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr + text)
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        # node_exporter refuses timestamps and repeated series.
        self.assertEqual({sample.timestamp for sample in samples}, {None})
        self.assertEqual(len({(s.name, *s.labels.items()) for s in samples}), len(samples))
        return samples

    def metrics(self, *arguments, code):
        return self.samples(self.tune(*arguments, "--format=prometheus", code=code))

    def break_two_knobs(self):
        self.put(GOVERNORS[1], AWKWARD)
        (self.root / SWAPPINESS).unlink()
        (self.root / SWAPPINESS).write_bytes(b"\xff\n")

    def test_junit_tells_drift_from_unknown_and_unsupported(self):
        self.break_two_knobs()
        cases = self.junit("verify", code=1)
        self.assertEqual(cases["cpu.governor [policy0]"], [])
        self.assertEqual(cases["cpu.governor [policy1]"], ["Failure"])
        self.assertEqual(cases["vm.swappiness"], ["Error"])
        self.assertEqual(cases["numa.balancing"], ["Skipped"])

    def test_junit_has_each_of_doctors_checks(self):
        checks = [check["name"] for check in self.report("doctor", code=None)["checks"]]
        self.assertCountEqual(self.junit("doctor", code=None), checks)

    def test_a_run_that_cannot_start_is_no_success_in_any_format(self):
        arguments = ["verify", "-p", AWKWARD * 9]
        self.assertEqual(self.junit(*arguments, code=2), {"start": ["Error"]})
        values = {sample.name: sample.value for sample in self.metrics(*arguments, code=2)}
        self.assertEqual(values["dgx_tune_exit_code"], 2)
        self.assertRegex(self.tune(*arguments, "--format=oneline", code=2), r"^UNKNOWN.{,73}\n\Z")

    def test_metrics_name_the_knobs_that_are_wrong(self):
        self.break_two_knobs()
        wrong = [(sample.labels["knob"], sample.labels["status"])
                 for sample in self.metrics("verify", code=1)
                 if sample.name == "dgx_tune_setting_ok" and sample.value == 0]
        self.assertCountEqual(wrong, [("cpu.governor", "drift"), ("vm.swappiness", "unknown")])

    def test_labels_are_escaped(self):
        profile = self.profile.rename(self.scratch / 'a"b\\c.toml')
        (name,) = [sample.labels["profile"]
                   for sample in self.metrics("verify", "-p", profile, code=0)
                   if sample.name == "dgx_tune_profile_info"]
        self.assertIn('a"b\\c', name)

    def test_every_metric_is_in_the_manual(self):
        manual = (PROJECT / "docs/fleets.md").read_text()
        names = {sample.name for sample in self.metrics("verify", "--health", code=None)}
        self.assertEqual(names, set(re.findall(r"^\| `(dgx_tune_\w+)` \| `command`", manual, re.M)))

    def test_the_file_is_replaced_whole_and_others_can_read_it(self):
        file = self.scratch / "textfile/doctor.prom"
        file.parent.mkdir()
        file.write_text("old")
        with file.open() as reader:
            printed = self.tune("doctor", "--format=prometheus", "--output", file, code=None)
            self.assertEqual((printed, reader.read()), ("", "old"))
        self.assertEqual(list(file.parent.iterdir()), [file])
        self.assertEqual(file.stat().st_mode & 0o777, 0o644)
        self.assertIn("dgx_tune_check_ok", [s.name for s in self.samples(file.read_text())])
