//! The table or folder that a job writes to: where it is, what it holds already, and how the job's columns fit it.

pub mod destination;
pub mod existing;
pub mod folder;
pub mod folder_columns;
pub mod growth;
pub mod hive;
pub mod layout;
pub mod names;
pub mod partition;
pub mod place;
pub mod places;
pub mod scope;
pub mod shape;
pub mod target;
