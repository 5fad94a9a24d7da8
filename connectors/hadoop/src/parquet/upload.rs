//! A new file of the parent's file system, as a `Write`.

use std::io::{self, Write};

use unmoor_hadoop_services::Output;
use unmoor_spi::Handle;

const UPLOAD_BYTES: usize = 256 << 10;

/// Sends bytes on in large pieces, and always holds back the last `tail` of them.
pub struct Upload {
    output: Handle<dyn Output>,
    pub held: Vec<u8>,
    sent: u64,
    tail: usize,
}

impl Upload {
    pub fn new(output: Handle<dyn Output>, tail: usize) -> Self {
        Self {
            output,
            held: Vec::new(),
            sent: 0,
            tail,
        }
    }

    pub fn length(&self) -> u64 {
        self.sent + self.held.len() as u64
    }

    /// Sends the bytes that were held back. The file is still to be closed.
    pub fn finish(mut self) -> io::Result<Handle<dyn Output>> {
        self.send(self.held.len())?;
        Ok(self.output)
    }

    fn send(&mut self, length: usize) -> io::Result<()> {
        self.output.write(&self.held[..length]).map_err(io::Error::other)?;
        self.held.drain(..length);
        self.sent += length as u64;
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = &bytes[..bytes.len().min(UPLOAD_BYTES)];
        self.held.extend_from_slice(taken);
        if self.held.len() >= UPLOAD_BYTES + self.tail {
            self.send(self.held.len() - self.tail)?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
