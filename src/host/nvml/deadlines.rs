//! How long the GPU driver may take.

use std::rc::Rc;
use std::time::Duration;

const CALL: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Deadlines {
    pub call: Duration,
    /// nvmlInit and cuInit start every GPU that is not persistent, which took over 25 s on a board
    /// of eight.
    pub start: Duration,
    /// Called once a start has taken [`Self::NOTICEABLE`].
    pub on_slow_start: Rc<dyn Fn()>,
}

impl Deadlines {
    pub const START: Duration = Duration::from_secs(120);
    pub const NOTICEABLE: Duration = Duration::from_secs(2);

    /// `timeout` is what `--nvml-timeout` says, and bounds everything.
    pub fn new(timeout: Option<Duration>, on_slow_start: Box<dyn Fn()>) -> Self {
        Self {
            call: timeout.unwrap_or(CALL),
            start: timeout.unwrap_or(Self::START),
            on_slow_start: on_slow_start.into(),
        }
    }

    pub fn ran_out(call: &str, deadline: Duration) -> String {
        format!(
            "{call} gave no answer in {} s; --nvml-timeout sets how long to wait",
            deadline.as_secs_f32()
        )
    }
}

impl Default for Deadlines {
    fn default() -> Self {
        Self::new(None, Box::new(|| {}))
    }
}
