//! Resource limits, as pam_limits gives them to logins.

use super::Machine;
use crate::knob::ManagedFile;

const DROP_INS: &str = "/etc/security/limits.d";

#[derive(Debug, Clone)]
pub struct Limit {
    domain: String,
    kind: String,
    pub item: String,
    pub value: String,
    /// `file:line`
    pub source: String,
    pub ours: bool,
}

impl Limit {
    /// `kind` is `soft` or `hard`. To pam_limits, the domain `*` is everyone but root.
    pub fn sets(&self, domain: &str, kind: &str) -> bool {
        self.domain == domain && [kind, "-"].contains(&self.kind.as_str())
    }
}

impl Machine<'_> {
    /// In the order that they are read: the last one wins.
    pub fn limits(&self) -> Vec<Limit> {
        let drop_ins = self
            .host
            .list(DROP_INS)
            .into_iter()
            .filter(|name| name.ends_with(".conf"))
            .map(|name| format!("{DROP_INS}/{name}"));
        let mut limits = vec![];
        for path in ["/etc/security/limits.conf".to_owned()].into_iter().chain(drop_ins) {
            for (line, number) in self.host.text(&path).unwrap_or_default().lines().zip(1..) {
                let mut words = line.split_whitespace().map(str::to_owned);
                if let [Some(domain), Some(kind), Some(item), Some(value)] = std::array::from_fn(|_| words.next()) {
                    let (source, ours) = (format!("{path}:{number}"), path == ManagedFile::Limits.path());
                    limits.push(Limit { domain, kind, item, value, source, ours });
                }
            }
        }
        limits
    }
}
