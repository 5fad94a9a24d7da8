//! Raw documents, read ahead on the runtime from a server or a file.

mod chunk;
mod dump;
mod export;
mod file;
mod input;
mod server;

pub use chunk::{Chunk, Spool};
pub use input::{Feed, Input, Next};
pub use server::Collection;
