//! What a check found.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Leak;
use crate::{DanglingPointer, Effect, HookReport, Reset, Root, Usage};

/// The result of a [`Check`](super::Check).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Findings {
    /// The conclusion.
    pub verdict: Verdict,
    /// How many cycles ended. A check stops at the first that is pinned, fails or crashes.
    pub cycles: u64,
    /// The hooks of the last cycle.
    pub hooks: Vec<HookReport>,
    /// With [`Check::reset`](super::Check::reset), whether each image was reset in the last cycle.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resets: Vec<Reset>,
    /// Why it is pinned.
    pub roots: Vec<Root>,
    /// What it changed in the process, in any cycle.
    pub effects: Vec<Effect>,
    /// What its statics left in the last cycle, and the host took back.
    pub swept: Usage,
    /// What grew.
    pub leaks: Vec<Leak>,
    /// Whose the leaks are, as far as that could be found: what stays open, and where memory was allocated.
    pub causes: Vec<String>,
    /// The pointers into an unloaded image that other libraries have.
    pub dangling: Vec<DanglingPointer>,
    /// What is amiss, and did not decide the verdict.
    pub warnings: Vec<String>,
    /// How it failed or crashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// The conclusion of a check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every cycle unloaded, and the process did not grow.
    Clean,
    /// A root kept it mapped.
    Pinned,
    /// It unloaded, but the process grew.
    Leaks,
    /// Its exercise failed, or a strict check found a lapse. The process survived.
    Failed,
    /// The process died or hung.
    #[default]
    Crashed,
}

impl Findings {
    /// Fails a test, with the findings as its message, unless the verdict is clean.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.verdict == Verdict::Clean, "{self}");
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verdict.serialize(&mut *f)?;
        write!(
            f,
            " after {} {}",
            self.cycles,
            if self.cycles == 1 { "cycle" } else { "cycles" }
        )?;
        if let Some(failure) = &self.failure {
            write!(f, "\n  {failure}")?;
        }
        for pointer in &self.dangling {
            write!(f, "\n  {pointer}")?;
        }
        for hook in &self.hooks {
            write!(f, "\n  {hook}")?;
        }
        for reset in &self.resets {
            write!(f, "\n  {reset}")?;
        }
        for root in &self.roots {
            write!(f, "\n  {root}")?;
        }
        for effect in &self.effects {
            write!(f, "\n  {effect}")?;
        }
        for leak in &self.leaks {
            write!(f, "\n  {leak}")?;
        }
        for cause in &self.causes {
            write!(f, "\n  {cause}")?;
        }
        for warning in &self.warnings {
            write!(f, "\n  warning: {warning}")?;
        }
        if matches!(self.verdict, Verdict::Clean | Verdict::Leaks) {
            write!(f, "\n  swept after the last cycle: {}", self.swept)?;
        }
        Ok(())
    }
}
