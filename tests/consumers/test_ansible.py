"""The role's states, and what it leaves as the site has set it."""

from role import UNIT, RoleTest

from machine import BINARY, GOVERNORS, SWAPPINESS


class Role(RoleTest):
    def test_the_second_run_reports_no_change(self):
        program = self.scratch / "dgx-tune"
        install = {"binary": str(BINARY), "program": str(program)}
        self.assertIn("not installed yet", self.play("--check", changed=1, **install))
        self.assertFalse(program.exists())

        self.assert_diff(self.play("--diff", changed=2, **install), 60, 7)
        self.assertEqual([self.get(path) for path in GOVERNORS], ["performance"] * 2)
        self.assertIn("ExecStart=", self.get(UNIT))
        tuned = self.snapshot()
        self.assertNotIn("--- before", self.play("--diff", changed=0, **install))
        self.assertEqual(self.snapshot(), tuned)

    def test_check_mode_shows_the_diff_and_writes_nothing(self):
        before = self.snapshot()
        output = self.play("--check", "--diff", changed=1, skip=["cpu"], persist=False)
        self.assert_diff(output, 60, 7)
        self.assertNotRegex(output, "governor|dgx-tune.service")
        self.assertEqual(self.snapshot(), before)

    def test_with_no_variables_it_applies_the_matching_profile_at_each_boot(self):
        self.play(changed=1, profiles=None)
        status = self.report("status")
        self.assertEqual(status["profile"], self.report("plan", "-p", "auto")["profile"])
        self.assertTrue(status["persist"])

    def test_with_no_variables_it_keeps_all_that_the_site_chose(self):
        self.tune("apply", "-p", self.profile, "--set=vm.swappiness=9", "--skip=cpu", "--persist")
        chosen = self.report("status")
        self.put(SWAPPINESS, "60")
        self.play(changed=1, profiles=None)
        self.assertEqual((self.get(SWAPPINESS), self.get(GOVERNORS[0])), ("9", "powersave"))
        status = self.report("status")
        for field in ["profile", "excluded", "persist"]:
            self.assertEqual(status[field], chosen[field])

    def test_a_running_jobs_lease_is_no_drift_and_null_adds_no_boot_unit(self):
        self.tune("apply", "-p", self.profile)
        self.tune("apply", "--lease=job", "--set=vm.swappiness=2")
        self.play("-e", '{"dgx_tune_persist": null}', changed=0)
        self.assertEqual(self.get(SWAPPINESS), "2")
        self.assertFalse(self.report("status")["persist"])

    def test_a_check_is_skipped_in_both_states_that_run_checks(self):
        # Without NVML, neither this GPU's health nor its settings can be read.
        for name, value in {"vendor": "0x10de", "device": "0x2330", "class": "0x030200"}.items():
            self.put(f"sys/bus/pci/devices/0000:18:00.0/{name}", value)
        self.assertIn("gpu.visible: unknown", self.play(changed=1, failed=1, health=True))
        skip = {"health": True, "skip_checks": ["gpu", "log.xid"]}
        self.play(changed=0, **skip)
        self.profile.write_text("gpu.persistence = { value = true, required = true }")
        output = self.play(changed=0, failed=1, state="verified", **skip)
        self.assertIn("gpu.persistence: ", output)
        self.assertNotIn("gpu.visible: ", output)

    def test_a_setting_is_no_check_to_skip(self):
        output = self.play(changed=0, failed=1, state="verified", health=True,
                           skip_checks=["vm.swappiness"])
        self.assertIn("unknown check `vm.swappiness`", output)

    def test_verify_fails_on_drift_and_corrects_nothing(self):
        self.tune("apply", "-p", self.profile)
        self.put(SWAPPINESS, "33")
        self.assertIn("vm.swappiness: drift", self.play(changed=0, failed=1, state="verified"))
        self.assertEqual(self.get(SWAPPINESS), "33")

    def test_what_awaits_a_restart_passes_an_apply_and_hides_no_fault(self):
        self.put("lib/systemd/systemd", "")
        self.put("proc/stat", "btime 1")
        self.put("run/systemd/system/running", "")
        self.profile.write_text("numa.balancing = false\nsystemd.limits.memlock = 'unlimited'\n")
        self.assertIn("not in force until a restart", self.play(changed=1))
        self.assertIn("awaits_restart", self.play(changed=0, failed=1, state="verified"))
        self.assertIn("unsupported", self.play(changed=0, failed=1, strict=True))

    def test_a_bad_profile_fails_with_the_programs_message(self):
        self.profile.write_text("[cpu]\ngovenor = 1\n")
        self.assertRegex(self.play(changed=0, failed=1), r'"msg": "([^"\\]|\\.)*govenor')

    def test_rollback_is_previewed_then_done_once(self):
        before = self.snapshot()
        self.tune("apply", "-p", self.profile, "--persist")
        self.assert_diff(self.play("--check", "--diff", changed=1, state="rolled_back"), 7, 60)
        self.assertEqual(self.get(SWAPPINESS), "7")
        self.assert_diff(self.play("--diff", changed=1, state="rolled_back"), 7, 60)
        self.assertEqual(self.snapshot(), before)
        self.play(changed=0, state="rolled_back")
