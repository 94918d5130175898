"""What the .deb and the crate hold. Installing the .deb is left to tests/guest."""

import os
import subprocess
import tarfile

from machine import BINARY, PROJECT, MachineTest


def output(*command):
    return subprocess.check_output(command, cwd=PROJECT, text=True)


class Package(MachineTest):
    def build(self, binary):
        return subprocess.run(
            [PROJECT / ".packaging/build-debs", "--output", self.scratch, "--generator", BINARY,
             binary],
            env=os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"},
            umask=0o077, capture_output=True, text=True)

    def program_that_needs(self, symbol_version):
        """Links a program against a library of one symbol, which has that version."""
        for name, text in {
            "map": symbol_version + " { new; };",
            "lib.c": "void new(void) {}",
            "main.c": "void new(void); int main(void) { new(); }",
        }.items():
            (self.scratch / name).write_text(text)
        for arguments in ["-shared -Wl,--version-script=map,-soname=libdl.so.2 lib.c -o lib.so",
                          "main.c lib.so -o program"]:
            subprocess.run(["gcc", *arguments.split()], cwd=self.scratch, check=True)
        return self.scratch / "program"

    def test_the_deb_holds_the_program_and_its_help(self):
        done = self.build(f"amd64={BINARY}")
        self.assertEqual(done.returncode, 0, done.stderr)
        deb = done.stdout.strip()
        self.assertEqual(output("dpkg-deb", "--field", deb, "Version").strip(),
                         self.tune("--version").split()[1].replace("-", "~"))
        with (self.scratch / "data.tar").open("wb") as data:
            subprocess.run(["dpkg-deb", "--fsys-tarfile", deb], stdout=data, check=True)
        with tarfile.open(data.name) as archive:
            members = {member.name: member for member in archive}
        for name in ["man/man1/dgx-tune.1.gz", "man/man1/dgx-tune-apply.1.gz",
                     "bash-completion/completions/dgx-tune", "zsh/vendor-completions/_dgx-tune",
                     "fish/vendor_completions.d/dgx-tune.fish", "doc/dgx-tune/copyright",
                     "doc/dgx-tune/docs/examples/cloud-init.yml"]:
            self.assertIn(f"./usr/share/{name}", members)
        for path in output("git", "ls-files", "docs/examples", "docs/ansible").splitlines():
            self.assertIn(f"./usr/share/doc/dgx-tune/{path}", members)
        for name, member in members.items():
            mode = 0o755 if member.isdir() or name == "./usr/bin/dgx-tune" else 0o644
            self.assertEqual((member.uid, member.mode), (0, mode), name)
        self.assertIn("./usr/bin/dgx-tune", members)

    def test_a_binary_that_ubuntu_22_04_cannot_start_is_refused(self):
        for version, code in [("2.4", 0), ("2.35", 0), ("2.36", 1), ("ABI_DT_RELR", 1)]:
            with self.subTest(version):
                done = self.build(f"amd64={self.program_that_needs(f'GLIBC_{version}')}")
                self.assertEqual(done.returncode, code, done.stderr)
                self.assertEqual(f"needs GLIBC_{version}" in done.stderr, bool(code))

    def test_a_binary_for_another_architecture_is_refused(self):
        self.assertIn("not built for arm64", self.build(f"arm64={BINARY}").stderr)
        self.assertEqual(list(self.scratch.glob("*.deb")), [])

    def test_the_crate_holds_all_that_the_build_reads(self):
        listed = output("cargo", "package", "-ql", "--allow-dirty", "--locked").splitlines()
        needed = output("git", "ls-files", "src", "profiles", "Cargo.lock", "LICENSE").splitlines()
        self.assertIn("profiles/dgx-spark.toml", needed)
        self.assertEqual(set(needed) - set(listed), set())
