//! A profile's values are published, so a secret from a private one is refused.

use crate::harness::{Machine, workstation};

const SECRETS: [&str; 2] = [
    "env.HF_TOKEN = 'made_up'",
    "env.https_proxy = 'http://me:made_up@proxy:3128'",
];

fn private(profile: &str) -> Machine {
    let machine = workstation(profile);
    machine.outside.chmod("test.toml", 0o600);
    machine
}

#[test]
fn a_secret_from_a_private_profile_is_neither_stored_nor_shown() {
    for secret in SECRETS {
        let machine = private(secret);
        machine
            .outside
            .set("child.toml", "extends = ['./test.toml']");
        for command in [
            "apply -p test.toml",
            "apply -p child.toml",
            "plan -p test.toml",
            "verify -p test.toml --format json",
            "env -p test.toml",
            "profile show test.toml",
            "bench --ab -p test.toml -- /bin/true",
        ] {
            machine
                .refuses(command)
                .says("looks like a secret")
                .says("test.toml:1")
                .omits("made_up");
        }
    }
}

#[test]
fn a_private_secret_may_be_left_out_or_handed_to_a_job() {
    let machine = private(&format!("{}\nnuma.balancing = false", SECRETS[0]));
    machine
        .run("run -p test.toml -- /usr/bin/printenv HF_TOKEN")
        .exits(0)
        .says("made_up");
    machine.run("apply -p test.toml --skip env").exits(0);
    assert!(!machine.snapshot().holds("made_up"));
}

#[test]
fn a_secret_from_a_public_profile_gets_a_warning() {
    for secret in SECRETS {
        workstation(secret)
            .run("apply -p test.toml")
            .exits(0)
            .says("looks like a secret, and every user can read it");
    }
}

#[test]
fn a_private_profile_without_secrets_is_ordinary() {
    private("env.TOKENIZERS_PARALLELISM = 'false'")
        .run("apply -p test.toml")
        .exits(0)
        .omits("secret");
}

#[test]
fn advice_on_a_pasted_line_does_not_repeat_its_secret() {
    private("[env]\nexport HF_TOKEN=made_up")
        .refuses("plan -p test.toml")
        .says("HF_TOKEN = ")
        .omits("made_up");
}
