"""The role ships profile files."""


from role import RoleTest

from machine import BINARY, SWAPPINESS

FOLDER = "etc/dgx-tune/profiles"
SITE = "extends = ['base']\ndescription = '{{ not a template }} é'\n"


class Files(RoleTest):
    def setUp(self):
        super().setUp()
        self.repository = self.scratch / "our [profiles]"
        self.repository.mkdir()
        (self.repository / "README.md").write_text("Not a profile.")
        (self.repository / "site.toml").write_text(SITE, encoding="utf-16", newline="\r\n")
        self.base = self.repository / "base.toml"
        self.base.write_text("sysctl.vm.swappiness = 3\n")

    def ship(self, *flags, **variables):
        defaults = {"profile_files": [str(self.repository)], "profiles": ["site"]}
        return self.play(*flags, **defaults | variables)

    def install_by_hand(self):
        self.put(f"{FOLDER}/base.toml", "sysctl.vm.swappiness = 9")
        (self.root / FOLDER / "site.toml").write_bytes((self.repository / "site.toml").read_bytes())
        self.tune("apply", "-p", "site", "--persist")

    def test_a_node_that_lacks_them_is_previewed_and_then_gets_them_once(self):
        before = self.snapshot()
        output = self.ship("--check", "--diff", changed=2)
        self.assertIn("\n+sysctl.vm.swappiness = 3\n", output)
        self.assertIn("\n+description = '{{ not a template }} é'", output)
        self.assert_diff(output, 60, 3)
        self.assertEqual(self.snapshot(), before)

        self.ship(changed=2)
        self.assertEqual(self.get(SWAPPINESS), "3")
        folder = self.root / FOLDER
        self.assertCountEqual([it.name for it in folder.iterdir()], ["base.toml", "site.toml"])
        self.assertEqual(folder.stat().st_mode & 0o777, 0o755)
        for file in folder.iterdir():
            self.assertEqual(file.read_bytes(), (self.repository / file.name).read_bytes())
            self.assertEqual(file.stat().st_mode & 0o777, 0o644)
        self.ship(changed=0)

    def test_a_new_parent_reaches_the_active_profile(self):
        self.install_by_hand()
        self.put(f"{FOLDER}/abandoned.toml", "[")
        (self.root / FOLDER / "base.toml").chmod(0o640)
        parent = {"profile_files": [str(self.base)], "profiles": None}
        output = self.ship(changed=0, failed=1, state="verified", **parent)
        self.assertIn("lacks this version of base.toml", output)
        self.assert_diff(self.ship("--check", "--diff", changed=2, **parent), 9, 3)
        self.ship(changed=2, **parent)
        self.assertEqual(self.get(SWAPPINESS), "3")
        self.assertEqual((self.root / FOLDER / "base.toml").stat().st_mode & 0o777, 0o640)

    def test_no_file_is_replaced_if_one_is_bad_or_breaks_one_of_the_nodes(self):
        self.install_by_hand()
        self.put(f"{FOLDER}/own.toml", "extends = ['hgx']")
        (self.repository / "hgx.toml").write_text("[cpu]\ngovenor = 1\n")
        before = self.snapshot()
        output = self.ship(changed=0, failed=1)
        self.assertRegex(output, r"hgx.toml: unknown [^;]*govenor[^;]* at hgx.toml:2:1; did you")
        self.assertRegex(output, r"own.toml: unknown [^;]*govenor")
        self.assertEqual(self.snapshot(), before)

    def test_a_slip_in_a_path_ships_nothing(self):
        for path, said in [("gone.toml", "there is no"), ("README.md", "call it NAME.toml")]:
            output = self.ship(changed=0, failed=1, profile_files=[str(self.repository / path)])
            self.assertIn(said, output)

    def test_an_older_program_is_not_trusted_with_the_check(self):
        program = self.first_release()
        self.assertIn("too old", self.ship(changed=0, failed=1, program=program))
        output = self.ship("--check", changed=2, program=program, binary=str(BINARY))
        self.assertIn("not checked before the new dgx-tune is installed", output)
        self.assertFalse((self.root / FOLDER).exists())
