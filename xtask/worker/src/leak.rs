//! Leaks that are made on purpose, to show that the soak fails.

use std::fs::File;
use std::hint::black_box;
use std::mem::forget;
use std::str::FromStr;
use std::{io, thread};

#[derive(Clone, Copy)]
pub enum Leak {
    Bytes(usize),
    Descriptor,
    Thread,
}

impl FromStr for Leak {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "descriptor" => Ok(Self::Descriptor),
            "thread" => Ok(Self::Thread),
            _ => text
                .parse()
                .map(Self::Bytes)
                .map_err(|_| "expected `descriptor`, `thread` or a number of bytes"),
        }
    }
}

impl Leak {
    pub fn make(self) -> io::Result<()> {
        match self {
            Self::Bytes(count) => forget(black_box(vec![1_u8; count])),
            Self::Descriptor => forget(File::open("/dev/null")?),
            Self::Thread => drop(thread::Builder::new().spawn(|| thread::sleep(std::time::Duration::MAX))?),
        }
        Ok(())
    }
}
