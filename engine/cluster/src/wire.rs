//! How an executor talks to a job's client: a connection for each request, and a line of JSON each way.

use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::keys::Keys;
use crate::spec::{JobKey, Report};

/// How often a client writes to each executor that has joined it.
pub const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The answer is the job's spec, and the connection then stays open until the job ends.
    Join,
    /// The answer is whether a task that has failed is worth another attempt.
    Report(Report),
}

/// The answer, and the connection that it came by.
pub fn ask<T: DeserializeOwned>(
    keys: &Keys,
    job: JobKey,
    request: Request,
) -> io::Result<(T, impl BufRead + Send + use<T>)> {
    let mut client = keys.connect(job.client.ok_or(io::ErrorKind::NotFound)?)?;
    client.write_all(&encode(&(job.id, request))?)?;
    client.flush()?;
    let mut client = BufReader::new(client);
    let mut line = Vec::new();
    client.read_until(b'\n', &mut line)?;
    Ok((decode(&line)?, client))
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok([serde_json::to_vec(message)?, vec![b'\n']].concat())
}

pub fn decode<T: DeserializeOwned>(line: &[u8]) -> io::Result<T> {
    // The parser's own error may quote a secret.
    serde_json::from_slice(line).map_err(|_| io::Error::other("the job has ended, or is of another release"))
}
