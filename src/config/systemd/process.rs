//! What systemd gives the process of a service: its limits and its OOM score.

use std::fmt;

use super::{ServiceResource, Unit};
use crate::config::key_value::KeyValue;
use crate::config::limits::{LimitValue, SoftOrHard, limit_in};
use crate::host::{Host, Reading, Unreadable};

const OOM_SCORE: &str = "OOMScoreAdjust";

/// Whose files a line is in.
#[derive(Debug, Clone, Copy)]
pub enum SettingsOf {
    Service,
    /// systemd itself, whose limits are the defaults for all services.
    Manager,
}

impl SettingsOf {
    pub fn section(self) -> &'static str {
        match self {
            Self::Service => "Service",
            Self::Manager => "Manager",
        }
    }

    fn directive(self, resource: ServiceResource) -> String {
        let name = resource.name().to_uppercase();
        match self {
            Self::Service => format!("Limit{name}"),
            Self::Manager => format!("DefaultLimit{name}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProcessSetting {
    Limit {
        resource: ServiceResource,
        soft: LimitValue,
        hard: LimitValue,
    },
    OomScore(i32),
}

impl ProcessSetting {
    pub fn limit(resource: ServiceResource, amount: LimitValue) -> Self {
        Self::Limit {
            resource,
            soft: amount,
            hard: amount,
        }
    }

    /// All that `unit` sets, each with the file that has the last word on it.
    pub fn all_in(unit: &Unit, of: SettingsOf) -> Vec<(Self, &str)> {
        let mut settings: Vec<(Self, &str)> = vec![];
        for directive in &unit.directives {
            if let Some(setting) = Self::parse(directive, of) {
                settings.retain(|(earlier, _)| earlier.name() != setting.name());
                settings.push((setting, &directive.file));
            }
        }
        settings
    }

    /// What `unit` has in the place of this one, and the file that says so.
    pub fn counterpart(self, unit: &Unit, of: SettingsOf) -> Option<(Self, &str)> {
        let mut settings = Self::all_in(unit, of).into_iter();
        settings.find(|(other, _)| other.name() == self.name())
    }

    /// systemd ignores a limit that it cannot parse, and that includes an empty one.
    fn parse(directive: &KeyValue, of: SettingsOf) -> Option<Self> {
        let KeyValue { name, value, .. } = directive;
        if directive.section != of.section() {
            return None;
        }
        if name == OOM_SCORE {
            // An empty value takes the earlier ones back.
            let text = if value.is_empty() { "0" } else { value };
            return text.parse().ok().map(Self::OomScore);
        }
        let mut resources = ServiceResource::ALL.into_iter();
        let resource = resources.find(|resource| of.directive(*resource) == *name)?;
        let (soft, hard) = value.split_once(':').unwrap_or((value, value));
        let soft = resource.parse(soft)?;
        let hard = resource.parse(hard)?;
        (soft <= hard).then_some(Self::Limit {
            resource,
            soft,
            hard,
        })
    }

    /// Its line in a file of ours, where the soft limit is also the hard one.
    pub fn line(self, of: SettingsOf) -> String {
        match self {
            Self::Limit { resource, hard, .. } => {
                format!("{}={}\n", of.directive(resource), resource.spell(hard))
            }
            Self::OomScore(score) => format!("{OOM_SCORE}={score}\n"),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Limit { resource, .. } => resource.name(),
            Self::OomScore(_) => "oom_score_adjust",
        }
    }

    /// What a process has in the place of this one.
    pub fn of_process(self, host: &Host, pid: u32) -> Reading<Self> {
        let Self::Limit { resource, .. } = self else {
            let path = format!("/proc/{pid}/oom_score_adj");
            let score = host.parsed(&path)?.map(Self::OomScore);
            return score.ok_or_else(|| Unreadable::because(&path, "the process has ended"));
        };
        let path = format!("/proc/{pid}/limits");
        let table = host.text(&path)?.unwrap_or_default();
        let soft = limit_in(&table, resource, SoftOrHard::Soft);
        let hard = limit_in(&table, resource, SoftOrHard::Hard);
        let Some((soft, hard)) = soft.zip(hard) else {
            return Err(Unreadable::because(&path, "it does not show that limit"));
        };
        Ok(Self::Limit {
            resource,
            soft,
            hard,
        })
    }

    /// Go's runtime may set its soft limit on open files to one below the hard one.
    pub fn is_met_by(self, actual: Self) -> bool {
        if let Self::Limit {
            resource: ServiceResource::Nofile,
            soft: LimitValue::Count(soft),
            hard,
        } = actual
            && LimitValue::Count(soft.saturating_add(1)) == hard
        {
            return self == Self::limit(ServiceResource::Nofile, hard);
        }
        self == actual
    }
}

impl fmt::Display for ProcessSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name();
        match *self {
            Self::OomScore(score) => write!(f, "{name} {score}"),
            Self::Limit {
                resource,
                soft,
                hard,
            } => {
                write!(f, "{name} {}", resource.show(soft))?;
                if soft != hard {
                    write!(f, " (hard {})", resource.show(hard))?;
                }
                Ok(())
            }
        }
    }
}
