//! Our file in modprobe.d, together with its copies in the initramfs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::config::modprobe_d::{self, ModuleOption};
use crate::host::{Host, Reading};
use crate::knob::kind::{Activation, Behaviour, Kind, Label};
use crate::knob::modprobe::initramfs::{self, Image};
use crate::knob::modprobe::loaded::{self, Shown, is_same_value};
use crate::knob::modprobe::stamp::Stamp;
use crate::knob::modprobe::{FILE_NAME, PATH, options, write};
use crate::knob::{Awaited, Effect, Fault, OurFile, Restart, Stage, Value, WholeFile};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ModuleOptions {}

impl Kind for ModuleOptions {
    fn label(&self) -> Label {
        Label::new(PATH)
    }

    fn behaviour(&self) -> Behaviour {
        WholeFile::at(PATH).behaviour(Activation::NextBoot)
    }

    fn read(&self, host: &Host) -> Result<Value, Fault> {
        WholeFile::at(PATH).read(host)
    }

    fn write(&self, host: &Host, value: &Value) -> Result<(), Fault> {
        write::replace(host, &self.read(host)?, value)
    }

    fn effect(&self, host: &Host, value: &Value) -> Result<Option<Effect>, Fault> {
        let stamp = Stamp::read(host)?.unwrap_or_default();
        if let Some(why) = unfinished(host, &stamp, value, "apply")? {
            return Ok(Some(Effect::Lapsed(why)));
        }
        let options = options(value);
        let mut ignored = vec![];
        let mut overruled = rivals(host, &options)?;
        let has_rivals = !overruled.is_empty();
        let mut hidden = vec![];
        let mut not_loaded = BTreeSet::new();
        for option in &options {
            let ModuleOption {
                module,
                name,
                value,
            } = option;
            let shown = loaded::shown(host, option)?;
            if stamp.ignored.contains(option) && matches!(shown, Shown::NotLoaded | Shown::Nothing)
            {
                ignored.push(format!(
                    "{module} has no option {name}, so the kernel ignores it; \
                     `modinfo -p {module}` lists those that it has"
                ));
            }
            match shown {
                Shown::Same => {}
                Shown::NotLoaded => {
                    not_loaded.insert(format!("{module} gets its options when it is loaded"));
                }
                Shown::Nothing => hidden.push(format!(
                    "{module} was loaded after {name}={value} was set, but does not show it"
                )),
                Shown::Other(actual) => {
                    if !has_rivals && loaded::was_given(host, option, &options)? {
                        overruled.push(format!(
                            "{module} was loaded after {name}={value} was set, but has {}; \
                             the module or a program has changed it",
                            printable(&actual)
                        ));
                    }
                }
            }
        }
        let effect = if !ignored.is_empty() {
            // The next apply asks again, since the module may have been upgraded by then.
            Effect::Lapsed([ignored, overruled].concat().join("\n"))
        } else if !overruled.is_empty() {
            Effect::Overruled(overruled.join("\n"))
        } else if !hidden.is_empty() {
            Effect::Unverifiable(hidden.join("\n"))
        } else if !not_loaded.is_empty() {
            Effect::Limited(Vec::from_iter(not_loaded).join("\n"))
        } else {
            return Ok(None);
        };
        Ok(Some(effect))
    }

    fn awaits(&self, host: &Host, value: &Value) -> Result<Option<Awaited>, Fault> {
        let current = options(&self.read(host)?);
        let mut lacking = vec![];
        for option in options(value) {
            let may_differ = matches!(
                loaded::shown(host, &option)?,
                Shown::Other(_) | Shown::Nothing
            );
            if may_differ && !loaded::was_given(host, &option, &current)? {
                lacking.push(option);
            }
        }
        Ok(awaited("lacks", &lacking))
    }

    fn lingers(
        &self,
        host: &Host,
        earlier: &Value,
        later: &Value,
    ) -> Result<Option<Awaited>, Fault> {
        let stamp = Stamp::read(host)?.unwrap_or_default();
        let current = write::given_now(host, &stamp, &self.read(host)?)?;
        let later = options(later);
        let mut lingering = vec![];
        for option in options(earlier) {
            if !later.contains(&option)
                && matches!(loaded::shown(host, &option)?, Shown::Same | Shown::Nothing)
                && loaded::was_given(host, &option, &current)?
                && !is_settled_by_others(host, &option, &later)?
            {
                lingering.push(option);
            }
        }
        Ok(awaited("keeps", &lingering))
    }

    fn caveat(&self, host: &Host, _now: &Value) -> Option<String> {
        if Image::all(host).ok()?.is_empty() {
            return None;
        }
        let caveat = "an initramfs that holds such a module is made anew, and again on rollback";
        Some(caveat.to_owned())
    }

    fn unfinished_undo(&self, host: &Host) -> Option<String> {
        match self.undo_to_finish(host) {
            Ok(why) => why,
            Err(fault) => Some(fault.to_string()),
        }
    }

    fn stage(&self, _value: &Value) -> Stage {
        Stage::BeforeModules
    }

    fn files() -> Vec<OurFile> {
        vec![OurFile {
            knob: Self {}.into(),
            path: PATH.to_owned(),
            setting: "modprobe".to_owned(),
            has_header: true,
        }]
    }
}

impl ModuleOptions {
    /// An image that we could not make anew.
    pub fn foreign_image(host: &Host) -> Reading<Option<String>> {
        initramfs::foreign_image(host)
    }

    fn undo_to_finish(&self, host: &Host) -> Result<Option<String>, Fault> {
        let Some(stamp) = Stamp::read(host)? else {
            return Ok(None);
        };
        let now = self.read(host)?;
        let why = unfinished(host, &stamp, &now, "rollback")?;
        if why.is_some() || stamp.is_finished(&now) {
            return Ok(why);
        }
        Ok(Some("a later rollback finishes this".to_owned()))
    }
}

/// Why `file` may not have reached every image. `command` would finish that.
fn unfinished(host: &Host, stamp: &Stamp, file: &Value, command: &str) -> Reading<Option<String>> {
    let images = initramfs::doubtful(host, stamp, file)?;
    if images.is_empty() {
        return Ok(None);
    }
    let images = images.join(" and ");
    let mut why = format!("{images} may hold other module options; {command} again");
    if !host.takes_actions() {
        why += " without --root, on that machine or in a chroot";
    }
    Ok(Some(why))
}

/// The options that win over ours.
fn rivals(host: &Host, options: &[ModuleOption]) -> Reading<Vec<String>> {
    let later = modprobe_d::read_after(host, FILE_NAME)?;
    let mut rivals = vec![];
    for option in options {
        if let Some((source, theirs)) = modprobe_d::last_value(&later, option)
            && !is_same_value(theirs, &option.value)
        {
            let ModuleOption { module, name, .. } = option;
            rivals.push(printable(&format!(
                "{source} comes later, and gives {module} {name}={theirs}"
            )));
        }
    }
    Ok(rivals)
}

/// Whether others decide `option`, so that a restart with our `later` file would not change it.
fn is_settled_by_others(
    host: &Host,
    option: &ModuleOption,
    later: &[ModuleOption],
) -> Reading<bool> {
    if modprobe_d::last_value(&modprobe_d::read_after(host, FILE_NAME)?, option).is_some() {
        return Ok(true);
    }
    if later.iter().any(|ours| ours.is_same_option(option)) {
        return Ok(false);
    }
    let mut theirs = modprobe_d::read(host)?;
    theirs.retain(|line| line.source != PATH);
    let last = modprobe_d::last_value(&theirs, option);
    Ok(last.is_some_and(|(_, value)| is_same_value(value, &option.value)))
}

fn awaited(verb: &str, options: &[ModuleOption]) -> Option<Awaited> {
    if options.is_empty() {
        return None;
    }
    let mut clauses = vec![];
    for options in options.chunk_by(|a, b| a.module == b.module) {
        let mut clause = format!("{} {verb}", options[0].module);
        for option in options {
            clause += &format!(" {}={}", option.name, option.value);
        }
        clauses.push(printable(&clause));
    }
    Some(Awaited {
        restart: Restart::Machine,
        why: clauses.join(" and "),
    })
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
