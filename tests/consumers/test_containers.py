"""The examples for containers pass their consumers' schemas. tests/real runs their commands."""

import copy
import subprocess
import unittest

import kubernetes_validate
import tomllib
import yaml

from machine import PROJECT

EXAMPLES = PROJECT / "docs/examples"
KUBERNETES = "1.37"


def check_schema(schema, name, *options):
    subprocess.run(
        ["check-jsonschema", "--quiet", f"--builtin-schema={schema}", *options, EXAMPLES / name],
        check=True)


def load(name):
    return yaml.safe_load((EXAMPLES / name).read_text())


def github_mounts():
    """Each as Docker's -v would spell it."""
    container = load("github-container-job.yml")["jobs"]["train"]["container"]
    mounts = set(container["volumes"])
    words = container["options"].split()
    for option, value in zip(words[::2], words[1::2], strict=True):
        if option == "--mount":
            fields = dict(field.partition("=")[::2] for field in value.split(","))
            mounts.add(f"{fields['src']}:{fields['dst']}:{'ro' if 'readonly' in fields else 'rw'}")
    return mounts, set(words[::2])


class Containers(unittest.TestCase):
    def test_the_ci_files_pass_their_schemas(self):
        check_schema("github-workflows", "github-container-job.yml")
        check_schema("gitlab-ci", "gitlab-ci.yml", "--data-transform=gitlab-ci")

    def test_both_ci_jobs_get_the_same_read_only_mounts_and_no_other_privilege(self):
        mounts, options = github_mounts()
        self.assertEqual(options, {"--gpus", "--mount"})
        self.assertEqual({mount.rsplit(":")[-1] for mount in mounts}, {"ro"})
        (runner,) = tomllib.loads((EXAMPLES / "gitlab-runner.toml").read_text())["runners"]
        self.assertEqual(set(runner["docker"]), {"gpus", "volumes"})
        self.assertEqual(set(runner["docker"]["volumes"]), mounts | {"/cache"})

    def test_the_manifest_passes_the_schemas_of_kubernetes(self):
        objects = list(yaml.safe_load_all((EXAMPLES / "daemonset.yml").read_text()))
        self.assertEqual([it["kind"] for it in objects], ["Namespace", "ConfigMap", "DaemonSet"])
        for it in objects:
            kubernetes_validate.validate(it, KUBERNETES, strict=True)

        misspelt = copy.deepcopy(objects[-1])
        misspelt["spec"]["template"]["spec"]["hostPid"] = True
        with self.assertRaises(kubernetes_validate.ValidationError):
            kubernetes_validate.validate(misspelt, KUBERNETES, strict=True)

    def test_the_daemonset_finds_its_pods_and_its_files(self):
        _, config, daemons = yaml.safe_load_all((EXAMPLES / "daemonset.yml").read_text())
        pod = daemons["spec"]["template"]
        self.assertEqual(daemons["spec"]["selector"]["matchLabels"], pod["metadata"]["labels"])
        (volume,) = pod["spec"]["volumes"]
        self.assertEqual(volume["configMap"]["name"], config["metadata"]["name"])
        self.assertEqual(daemons["metadata"]["namespace"], config["metadata"]["namespace"])
