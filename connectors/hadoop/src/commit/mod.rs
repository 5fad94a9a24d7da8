//! Publishing staged files, so that a job that stops at any point can be undone.
//!
//! A job stages in `TABLE/.unmoor/OWNER/`, which readers skip. Its commit is a chain of types, and `publication` walks it:
//!
//! ```text
//! StagingFolder::lock  ->  Locked::commit(CommitPlan)  ->  Committed::finish
//! ```
//!
//! The `lock` keeps an overwrite from overlapping any other commit. The `plan` is a pure function of what the job has
//! staged and what the table has. The `guards` refuse a plan that would lose rows, and the `marks` add their own files to it.
//! The commit then `apply`s the plan under a `journal`, whose deletion is the moment of commit.
//!
//! Whoever finds the folder of a job that has ended undoes its journal, in `recovery`. Undoing, and
//! not finishing, is what lets an operator run a failed job again without doubling its rows.

pub mod alteration;
mod apply;
pub mod guards;
pub mod journal;
pub mod lock;
pub mod marks;
pub mod mend;
mod owner;
mod plan;
pub mod publication;
pub mod recovery;
pub mod staging;
