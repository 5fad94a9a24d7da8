//! From batches to Parquet files in the job's staging folder. Nothing here touches the table.
//!
//! All rows come through a `stager`, one for each task, which may be in another process. The job's ticket names the
//! staging folder, and each stager writes there under names of its own. The `finalizer` then makes the job's files:
//!
//! | The job | A stager writes | The finalizer |
//! |---|---|---|
//! | has one task | the job's files, after any `sort` | takes them as they are |
//! | is neither partitioned nor sorted | Parquet files | has the `concatenator` join the small ones |
//! | is any other | one sorted `run` | has the `merger` make files of all runs |
//!
//! So a job ends with about the same files however many tasks it has. What no receipt names goes with the staging folder.

mod concatenator;
pub mod files;
pub mod finalizer;
mod merger;
pub mod messages;
pub mod pack;
pub mod rolling;
mod run;
pub mod sort;
pub mod stager;
