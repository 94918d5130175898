//! Promise 1 while other people act too: rollback exits 0 only if nothing of ours is left.
//!
//! The judge is a twin machine that the others act on and dgx-tune never sees.

use std::collections::BTreeMap;

use nix::errno::Errno;
use nix::sys::signal::Signal;
use proptest::prelude::*;
use proptest::sample::select;

use super::sequences::config;
use crate::harness::{
    ENV_FILE, EVERY_TUNER, JOURNAL, LIMITS, Machine, NCCL_CONF, Run, SHELL_FILE, UNIT, workstation,
};

const PROFILES: [(&str, &str); 4] = [
    ("every", EVERY_TUNER),
    (
        "files",
        "env = { NCCL_DEBUG = 'INFO', NCCL_IB_HCA = 'mlx5', UCX_TLS = 'rc' }\ndevices.limits.nofile = 4096\n\
         sysctl = { vm.swappiness = 1, net.ipv4.conf.default.arp_ignore = 1 }",
    ),
    (
        "network",
        "overlay = true\nsysctl.net.ipv4.conf = { default.arp_ignore = 2, eth0.arp_announce = 2 }",
    ),
    (
        "locked",
        "overlay = true\ngpu = { persistence = true, locked_clocks = '1500MHz' }\nsysctl.vm.max_map_count = 7",
    ),
];
/// No profile sets one of these to a value that the others do.
const KNOBS: [&str; 4] = [
    "vm.swappiness",
    "kernel.numa_balancing",
    "vm.max_map_count",
    "net.ipv4.conf.lo.arp_ignore",
];
const THEIR_VALUES: [&str; 2] = ["3", "4"];

#[derive(Clone, Debug)]
enum Event {
    Run(String),
    Crash(String, usize),
    Reboot,
    /// The kernel starts or stops refusing writes to a knob.
    Refuse(&'static str),
    Set(&'static str, &'static str),
    Comment(&'static str),
    Delete(&'static str),
    DropMarkers(&'static str),
    AddOwnLine,
    AddInterface,
    RenameInterface,
    DeleteInterface,
}

fn command() -> impl Strategy<Value = String> {
    let profile = || select(&PROFILES[..]).prop_map(|(name, _)| name);
    let option = select(
        &[
            "",
            "",
            "--persist",
            "--no-persist",
            "--keep-going",
            "--only env",
            "--skip sysctl",
        ][..],
    );
    let rollback = select(
        &[
            "",
            "",
            "--last",
            "--last",
            "--force",
            "--last --force",
            "--only env",
            "--only sysctl",
        ][..],
    );
    prop_oneof![
        6 => (profile(), option).prop_map(|(profile, option)| format!("apply -p {profile} {option}")),
        1 => Just("apply".to_owned()),
        3 => rollback.prop_map(|option| format!("rollback {option}")),
        1 => profile().prop_map(|profile| format!("bench --ab -p {profile} --rounds 2 -- /bin/true")),
    ]
}

fn event() -> impl Strategy<Value = Event> {
    let file = || select(&[ENV_FILE, SHELL_FILE, LIMITS, UNIT][..]);
    prop_oneof![
        12 => command().prop_map(Event::Run),
        2 => (command(), 0..70_usize).prop_map(|(command, step)| Event::Crash(command, step)),
        1 => Just(Event::Reboot),
        1 => select(&KNOBS[..]).prop_map(Event::Refuse),
        3 => (select(&KNOBS[..]), select(&THEIR_VALUES[..])).prop_map(|(knob, value)| Event::Set(knob, value)),
        2 => file().prop_map(Event::Comment),
        1 => file().prop_map(Event::Delete),
        2 => select(&["# BEGIN", "# END", "#"][..]).prop_map(Event::DropMarkers),
        1 => Just(Event::AddOwnLine),
        2 => Just(Event::AddInterface),
        1 => Just(Event::RenameInterface),
        1 => Just(Event::DeleteInterface),
    ]
}

fn machine() -> Machine {
    let machine = workstation("");
    for (name, toml) in PROFILES {
        machine.install_profile(name, toml);
    }
    machine.set(NCCL_CONF, "NCCL_IB_HCA=mlx5");
    // This spares --persist a copy of the program, and each snapshot reading it.
    machine.set("/usr/bin/dgx-tune", "");
    machine
}

struct World {
    machine: Machine,
    twin: Machine,
    /// What each knob held before the others set it, in this boot.
    earlier: BTreeMap<&'static str, Vec<String>>,
    /// Whether --force or a kill has allowed an undo to go back past someone's value.
    may_have_overruled: bool,
    /// Whether anything has happened that could rightly keep a rollback from finishing.
    is_disturbed: bool,
    interfaces: Vec<String>,
    made: u32,
}

impl World {
    fn new() -> Self {
        Self {
            machine: machine(),
            twin: machine(),
            earlier: BTreeMap::new(),
            may_have_overruled: false,
            is_disturbed: false,
            interfaces: vec!["eth0".to_owned()],
            made: 200,
        }
    }

    fn both(&self) -> [&Machine; 2] {
        [&self.machine, &self.twin]
    }

    fn happen(&mut self, event: Event) {
        self.made += 1;
        let name = format!("if{}", self.made);
        match event {
            Event::Run(command) => _ = self.run(&command),
            Event::Crash(command, step) => {
                self.may_have_overruled = true;
                Run::of(&mut self.machine.interrupted(&command, step, Signal::SIGKILL));
            }
            Event::Reboot => self.reboot(),
            Event::Refuse(knob) => {
                self.is_disturbed = true;
                let path = format!("/proc/sys/{}", knob.replace('.', "/"));
                if self.machine.kernel.rejects.remove(&path).is_none() {
                    self.machine
                        .kernel
                        .rejects
                        .insert(path, Errno::EINVAL as i32);
                }
            }
            Event::Set(knob, value) => {
                self.is_disturbed = true;
                self.earlier
                    .entry(knob)
                    .or_default()
                    .push(self.twin.sysctl(knob));
                self.both()
                    .iter()
                    .for_each(|machine| machine.set_sysctl(knob, value));
            }
            Event::Comment(file) if self.machine.has(file) => {
                self.is_disturbed = true;
                self.machine.append(file, "# reviewed");
            }
            Event::Comment(_) => {}
            Event::Delete(file) => self.machine.remove(file),
            Event::DropMarkers(start) => {
                self.is_disturbed = true;
                self.machine.drop_lines(NCCL_CONF, start);
            }
            Event::AddOwnLine => self
                .both()
                .iter()
                .for_each(|machine| machine.append(NCCL_CONF, &format!("{name}=1"))),
            Event::AddInterface => {
                self.both()
                    .iter()
                    .for_each(|machine| machine.add_interface(&name, self.made));
                self.interfaces.push(name);
            }
            Event::RenameInterface => {
                if let Some(old) = self.interfaces.pop() {
                    self.both()
                        .iter()
                        .for_each(|machine| machine.rename_interface(&old, &name));
                    self.interfaces.insert(0, name);
                }
            }
            Event::DeleteInterface => {
                if let Some(old) = self.interfaces.pop() {
                    self.both()
                        .iter()
                        .for_each(|machine| machine.delete_interface(&old));
                }
            }
        }
    }

    fn reboot(&mut self) {
        self.machine.reboot();
        self.twin.reboot();
        self.earlier.clear();
        self.interfaces = vec!["eth0".to_owned()];
        if self.machine.has(UNIT) {
            self.run("boot");
        }
    }

    /// Runs a command, and holds its exit code to what is on the machine.
    fn run(&mut self, command: &str) -> Run {
        self.may_have_overruled |= command.contains("--force");
        // Any run that writes also removes the drafts that a killed one left.
        let before = self
            .machine
            .snapshot()
            .without("/var/lib/dgx-tune")
            .without_drafts();
        let journal = if self.machine.has(JOURNAL) {
            self.machine.read(JOURNAL)
        } else {
            String::new()
        };
        let was_interrupted = journal.contains("\"unfinished\"");
        let has_half_a_lock =
            journal.contains("\"interrupted\"") && journal.contains("\"locked_clocks\"");
        let run = self.machine.run(command);
        let words: Vec<&str> = command.split_whitespace().collect();
        let is_as_before =
            || before.differences(&self.machine.snapshot().without("/var/lib/dgx-tune"));
        match (&words[..], run.status.code()) {
            (["rollback"] | ["rollback", "--force"], Some(0))
                if !run.stdout.contains("only the interrupted bench") =>
            {
                self.assert_nothing_of_ours_is_left(&run);
                self.is_disturbed = !self.machine.kernel.rejects.is_empty();
            }
            (["apply", ..], Some(0)) if !command.contains("--only") => {
                _ = self.machine.run("verify").exits(0)
            }
            (["apply", ..], Some(1)) if run.stdout.contains("all undone") && !was_interrupted => {
                assert_eq!(is_as_before(), "", "{run}");
            }
            (["bench", ..], Some(0)) => assert_eq!(is_as_before(), "", "{run}"),
            (["bench", ..], Some(2)) => assert!(was_interrupted || has_half_a_lock, "{run}"),
            (_, Some(0)) => {}
            (_, Some(1)) => assert!(self.is_disturbed, "{command}: {run}"),
            _ => assert!(
                self.is_disturbed && run.stderr.contains("bench could not be undone"),
                "{command}: {run}"
            ),
        }
        run
    }

    fn assert_nothing_of_ours_is_left(&mut self, rollback: &Run) {
        for (knob, earlier) in &self.earlier {
            let now = self.machine.sysctl(knob);
            if self.may_have_overruled && earlier.contains(&now) {
                self.twin.set_sysctl(knob, &now);
            }
        }
        println!("{rollback}");
        self.machine
            .assert_is_apart_from_state(&self.twin.snapshot());
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn rollback_exits_0_only_if_nothing_of_ours_is_left(events in prop::collection::vec(event(), 4..16)) {
        let mut world = World::new();
        for event in events {
            world.happen(event);
        }
        world.machine.kernel.rejects.clear();
        // The first may find only an interrupted bench to undo.
        world.run("rollback");
        world.run("rollback");
        world.run("rollback --force").exits(0);
    }
}
