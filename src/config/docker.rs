//! dockerd's options, from its unit's command line and from daemon.json.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::limits::LimitValue;
use super::systemd::Unit;
use super::{service_commands, shell};
use crate::host::{Host, Reading, decode, if_present};

/// The flags that have another name in the file.
const KEYS_OF_FLAGS: [(&str, &str); 7] = [
    ("-H", "hosts"),
    ("--host", "hosts"),
    ("--add-runtime", "runtimes"),
    ("--default-ulimit", "default-ulimits"),
    ("--feature", "features"),
    ("--cdi-spec-dir", "cdi-spec-dirs"),
    ("--exec-opt", "exec-opts"),
];

#[derive(Debug, Default)]
pub struct DockerOptions {
    pub runtimes: Vec<String>,
    /// The soft limit that containers get, in KiB.
    pub memlock: Option<LimitValue>,
    /// None leaves it to the version of Docker.
    pub cdi: Option<bool>,
    /// Empty for the default ones.
    pub cdi_folders: Vec<String>,
    pub mistake: Option<DockerMistake>,
}

/// What keeps dockerd from starting.
#[derive(Debug)]
pub struct DockerMistake {
    pub file: String,
    pub why: String,
}

/// The part of daemon.json that matters here. To Go, a `null` is the same as no key.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    runtimes: Option<BTreeMap<String, BTreeMap<String, IgnoredAny>>>,
    default_runtime: Option<String>,
    default_ulimits: Option<BTreeMap<String, Ulimit>>,
    features: Option<BTreeMap<String, bool>>,
    cdi_spec_dirs: Option<Vec<String>>,
    #[serde(skip)]
    keys: Vec<String>,
}

#[derive(Deserialize)]
struct Ulimit {
    #[serde(default, alias = "Soft", alias = "SOFT")]
    soft: i64,
}

/// Each flag with the word after it, which is its value if it takes one.
struct Flags(Vec<(String, String)>);

impl Flags {
    fn of(host: &Host, unit: &Unit) -> Self {
        let variables = service_commands::variables_of(host, unit);
        let mut words = vec![];
        for command in shell::commands(&unit.list("ExecStart").join("\n")) {
            words.extend(variables.expand_all(&command.words));
        }
        let mut flags = vec![];
        for (index, word) in words.iter().enumerate().skip(1) {
            let next = words.get(index + 1).map_or("", String::as_str);
            let (flag, value) = word.split_once('=').unwrap_or((word, next));
            if flag.starts_with('-') {
                flags.push((flag.to_owned(), value.to_owned()));
            }
        }
        Self(flags)
    }

    fn values(&self, wanted: &str) -> Vec<&str> {
        let found = self.0.iter().filter(|(flag, _)| flag == wanted);
        found.map(|(_, value)| value.as_str()).collect()
    }

    /// The last value of `name` in flags like `--default-ulimit memlock=-1`.
    fn named(&self, flag: &str, name: &str) -> Option<&str> {
        let mut values = self.values(flag).into_iter().rev();
        values.find_map(|value| value.strip_prefix(name)?.strip_prefix('='))
    }
}

/// `default_file` is where this dockerd looks unless its command line says otherwise.
pub fn read(host: &Host, unit: &Unit, default_file: &str) -> Reading<DockerOptions> {
    let flags = Flags::of(host, unit);
    let mut named_file = flags.values("--config-file").pop();
    named_file.take_if(|path| !path.starts_with('/'));
    let path = named_file.unwrap_or(default_file);
    let file = match if_present(path, host.read_bytes(path))? {
        Some(bytes) => parse(&decode(&bytes)),
        None if path == default_file => Ok(File::default()),
        None => Err("it is missing, but --config-file names it".to_owned()),
    };
    match file.and_then(|file| merge(file, &flags)) {
        Ok(options) => Ok(options),
        Err(why) => Ok(DockerOptions {
            mistake: Some(DockerMistake {
                file: path.to_owned(),
                why,
            }),
            ..DockerOptions::default()
        }),
    }
}

fn parse(text: &str) -> Result<File, String> {
    if text.trim().is_empty() {
        return Ok(File::default());
    }
    // Through a map, since dockerd lets the later of two equal keys win.
    let map: Option<Map<String, Value>> = serde_json::from_str(text).map_err(|e| e.to_string())?;
    let map = map.unwrap_or_default();
    let keys = map.keys().cloned().collect();
    let file = File::deserialize(Value::Object(map)).map_err(|error| error.to_string())?;
    Ok(File { keys, ..file })
}

fn merge(file: File, flags: &Flags) -> Result<DockerOptions, String> {
    check_keys(&file.keys, flags)?;
    let mut runtimes: Vec<String> = file.runtimes.unwrap_or_default().into_keys().collect();
    for runtime in flags.values("--add-runtime") {
        runtimes.extend(runtime.split('=').next().map(str::to_owned));
    }
    let default_runtime = flags.values("--default-runtime").pop();
    if let Some(name) = default_runtime.or(file.default_runtime.as_deref()) {
        // A name with dots is one of containerd's shims.
        let is_built_in = name.is_empty() || name == "runc" || name.contains('.');
        if !is_built_in && shell::is_known(name) && !runtimes.iter().any(|it| it == name) {
            return Err(format!("the default runtime, {name}, is not registered"));
        }
    }

    let ulimits = file.default_ulimits.unwrap_or_default();
    let mut memlock = ulimits.get("memlock").map(|ulimit| ulimit.soft);
    if let Some(limits) = flags.named("--default-ulimit", "memlock") {
        memlock = limits.split(':').next().and_then(|soft| soft.parse().ok());
    }
    let mut cdi = file.features.unwrap_or_default().get("cdi").copied();
    if let Some(value) = flags.named("--feature", "cdi") {
        cdi = value.parse().ok();
    } else if flags.values("--feature").contains(&"cdi") {
        cdi = Some(true);
    }
    let mut cdi_folders = file.cdi_spec_dirs.unwrap_or_default();
    cdi_folders.extend(flags.values("--cdi-spec-dir").into_iter().map(String::from));
    Ok(DockerOptions {
        runtimes,
        memlock: memlock.map(from_bytes),
        cdi,
        cdi_folders,
        mistake: None,
    })
}

fn check_keys(keys: &[String], flags: &Flags) -> Result<(), String> {
    if let Some(key) = keys.iter().find(|key| key.contains(is_in_no_option)) {
        return Err(format!(
            "`{key}` is no option: they are in lower case, with hyphens"
        ));
    }
    for (flag, _) in &flags.0 {
        let renamed = KEYS_OF_FLAGS.iter().find(|(name, _)| name == flag);
        let key = renamed.map_or(flag.trim_start_matches('-'), |(_, key)| key);
        // Runtimes are the one option that dockerd takes from both places.
        if key != "runtimes" && keys.iter().any(|it| it == key) {
            return Err(format!("it sets `{key}`, and so does the unit's {flag}"));
        }
    }
    Ok(())
}

fn is_in_no_option(letter: char) -> bool {
    letter.is_uppercase() || letter == '_'
}

/// Docker counts in bytes, and -1 is no limit.
fn from_bytes(bytes: i64) -> LimitValue {
    match u64::try_from(bytes) {
        Ok(bytes) => LimitValue::Count(bytes / 1024),
        Err(_) => LimitValue::Unlimited,
    }
}
