//! The bytes of one request or reply.
//!
//! A packet has the message's kind, its layout, and its body. Runs of bytes that are too long for that follow each other
//! in one sealed file, which is the last descriptor. A body that is too long goes there too, at the end.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use bytes::Bytes;

use super::fault::{Fault, Result, ensure};
use super::memory::{self, ALIGNMENT, Draft, Region, too_large};
use super::socket::{MAX_DESCRIPTORS, MAX_PACKET, Packet, Socket};

const HEADER: usize = 2;

const NO_FILE: u8 = 0;
const WITH_FILE: u8 = 1;
const BODY_IN_FILE: u8 = 2;

const IN_BODY: u8 = 0;
const IN_FILE: u8 = 1;
const IN_REGION: u8 = 2;

/// Up to here, a copy is cheaper than a system call.
const ALWAYS_IN_BODY: usize = 2048;

/// The regions that one message passes on. What lies in others is copied.
const MAX_REGIONS: usize = 32;

const MAX_OWN_DESCRIPTORS: usize = 200;
const _: () = assert!(MAX_OWN_DESCRIPTORS + MAX_REGIONS < MAX_DESCRIPTORS);

/// A few bytes can stand for a large value, such as a list of structs whose fields are all absent.
const MAX_BYTES_ONCE_READ: u64 = 4 << 30;

const NO_DESCRIPTOR: Fault = Fault::Broken("it named a descriptor that it has not sent");
const TRUNCATED: &str = "it sent a message that ends too soon";

pub struct Writer {
    packet: Vec<u8>,
    attached: Vec<Attached>,
    regions: usize,
    file: Option<Draft>,
}

enum Attached {
    Descriptor(OwnedFd),
    Region(Arc<Region>),
}

pub struct Reader {
    body: Bytes,
    position: usize,
    file: Bytes,
    file_position: usize,
    attached: Vec<Arrived>,
    /// How much more memory the message may stand for.
    allowance: u64,
}

enum Arrived {
    Descriptor(OwnedFd),
    Region(Bytes),
    Taken,
}

impl Writer {
    pub fn new(kind: u8) -> Self {
        let mut packet = Vec::with_capacity(128);
        packet.extend([kind, NO_FILE]);
        Self {
            packet,
            attached: Vec::new(),
            regions: 0,
            file: None,
        }
    }

    /// The reader has to know how many they are.
    pub fn raw(&mut self, bytes: &[u8]) {
        self.packet.extend_from_slice(bytes);
    }

    pub fn byte(&mut self, byte: u8) {
        self.packet.push(byte);
    }

    pub fn flag(&mut self, flag: bool) {
        self.byte(flag.into());
    }

    pub fn number(&mut self, number: u64) {
        self.raw(&number.to_ne_bytes());
    }

    pub fn size(&mut self, size: usize) {
        self.number(size as u64);
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.size(bytes.len());
        if bytes.len() <= ALWAYS_IN_BODY || self.packet.len() + bytes.len() <= MAX_PACKET / 2 {
            self.byte(IN_BODY);
            self.raw(bytes);
        } else {
            self.byte(IN_FILE);
            self.file()?.append(bytes)?;
        }
        Ok(())
    }

    /// As [`bytes`](Self::bytes), but those that have come from another process are not copied.
    pub fn buffer(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > ALWAYS_IN_BODY
            && let Some((region, offset)) = Region::around(bytes)
            && let Some(index) = self.attach(region)
        {
            self.size(bytes.len());
            self.byte(IN_REGION);
            self.size(index);
            self.size(offset);
            return Ok(());
        }
        self.bytes(bytes)
    }

    pub fn descriptor(&mut self, descriptor: OwnedFd) -> Result<()> {
        if self.attached.len() - self.regions == MAX_OWN_DESCRIPTORS {
            return Err(Fault::refused(format_args!(
                "more than {MAX_OWN_DESCRIPTORS} descriptors cannot pass between two processes at once"
            )));
        }
        self.size(self.attached.len());
        self.attached.push(Attached::Descriptor(descriptor));
        Ok(())
    }

    pub fn send(mut self, socket: &Socket) -> Result<()> {
        if self.packet.len() > MAX_PACKET {
            let body = self.packet.split_off(HEADER);
            let start = self.file()?.append(&body)?;
            self.size(start);
            self.packet[1] = BODY_IN_FILE;
        } else if self.file.is_some() {
            self.packet[1] = WITH_FILE;
        }
        if let Some(file) = self.file {
            self.attached.push(Attached::Descriptor(file.seal()?));
        }
        let descriptors = self.attached.iter().map(|attached| match attached {
            Attached::Descriptor(descriptor) => descriptor.as_fd(),
            Attached::Region(region) => region.file.as_ref().expect("only an open region is found").as_fd(),
        });
        Ok(socket.send(&self.packet, &descriptors.collect::<Vec<_>>())?)
    }

    fn file(&mut self) -> Result<&mut Draft> {
        let file = match self.file.take() {
            Some(file) => file,
            None => Draft::new()?,
        };
        Ok(self.file.insert(file))
    }

    /// Its place among the descriptors, unless there is no room for another.
    fn attach(&mut self, region: Arc<Region>) -> Option<usize> {
        let is_it = |attached: &Attached| matches!(attached, Attached::Region(known) if Arc::ptr_eq(known, &region));
        let known = self.attached.iter().position(is_it);
        if known.is_some() || self.regions == MAX_REGIONS {
            return known;
        }
        self.regions += 1;
        self.attached.push(Attached::Region(region));
        Some(self.attached.len() - 1)
    }
}

impl Reader {
    pub fn new(packet: Packet) -> Result<Self> {
        if packet.lacks_descriptors {
            return Err(Fault::refused("its receiver has too many open files"));
        }
        let layout = *packet.bytes.get(1).ok_or(Fault::Broken(TRUNCATED))?;
        let mut descriptors = packet.descriptors;
        let file = match layout {
            NO_FILE => Bytes::new(),
            WITH_FILE | BODY_IN_FILE => memory::open(descriptors.pop().ok_or(NO_DESCRIPTOR)?)?,
            _ => return Err(Fault::Broken("it sent a message of no known layout")),
        };
        let mut reader = Self {
            body: packet.bytes.into(),
            position: HEADER,
            file,
            file_position: 0,
            attached: descriptors.into_iter().map(Arrived::Descriptor).collect(),
            allowance: MAX_BYTES_ONCE_READ,
        };
        if layout == BODY_IN_FILE {
            let start = reader.size()?;
            ensure(start <= reader.file.len(), TRUNCATED)?;
            reader.body = reader.file.split_off(start);
            reader.position = 0;
        }
        Ok(reader)
    }

    /// That of all its bytes, apart from regions that it passes on.
    pub fn length(&self) -> usize {
        self.body.len() + self.file.len()
    }

    /// Closes those that nothing has named.
    pub fn close_descriptors(&mut self) {
        self.attached.clear();
    }

    pub fn raw(&mut self, length: usize) -> Result<&[u8]> {
        let bytes = self.body[self.position..].get(..length);
        let bytes = bytes.ok_or(Fault::Broken(TRUNCATED))?;
        self.position += length;
        Ok(bytes)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.raw(1)?[0])
    }

    pub fn flag(&mut self) -> Result<bool> {
        let byte = self.byte()?;
        ensure(byte <= 1, "it sent a flag that is neither on nor off")?;
        Ok(byte == 1)
    }

    pub fn number(&mut self) -> Result<u64> {
        let bytes = self.raw(size_of::<u64>())?;
        Ok(u64::from_ne_bytes(bytes.try_into().expect("that many were read")))
    }

    pub fn size(&mut self) -> Result<usize> {
        let number = self.number()?;
        number.try_into().map_err(|_| too_large())
    }

    /// The length of a list whose items each take at least one byte of the body, and `item_size` in memory.
    pub fn count(&mut self, item_size: usize) -> Result<usize> {
        let count = self.size()?;
        ensure(count <= self.body.len() - self.position, TRUNCATED)?;
        self.charge(count.saturating_mul(item_size))?;
        Ok(count)
    }

    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        let refusal = || Fault::refused("its value would take more than 4 GiB of memory in the other process");
        self.allowance = self.allowance.checked_sub(bytes as u64).ok_or_else(refusal)?;
        Ok(())
    }

    /// No two results overlap, so copying all of them takes no more memory than the sender has spent.
    pub fn bytes(&mut self) -> Result<Bytes> {
        let length = self.size()?;
        let place = self.byte()?;
        self.next_in(place, length)
    }

    pub fn text(&mut self) -> Result<String> {
        String::from_utf8(self.bytes()?.to_vec()).map_err(|_| Fault::Broken("it sent text that is not UTF-8"))
    }

    pub fn buffer(&mut self) -> Result<Bytes> {
        let length = self.size()?;
        let place = self.byte()?;
        if place != IN_REGION {
            return self.next_in(place, length);
        }
        let region = self.region()?;
        let offset = self.size()?;
        let buffer = slice(&region, offset, length)?;
        self.charge(length)?;
        Ok(buffer)
    }

    pub fn descriptor(&mut self) -> Result<OwnedFd> {
        match std::mem::replace(self.attached()?, Arrived::Taken) {
            Arrived::Descriptor(descriptor) => Ok(descriptor),
            _ => Err(Fault::Broken("it named a descriptor twice")),
        }
    }

    fn next_in(&mut self, place: u8, length: usize) -> Result<Bytes> {
        let (source, start, position) = match place {
            IN_BODY => (&self.body, self.position, &mut self.position),
            IN_FILE => {
                let start = self.file_position.next_multiple_of(ALIGNMENT);
                (&self.file, start, &mut self.file_position)
            }
            _ => return Err(Fault::Broken("it sent bytes that lie nowhere")),
        };
        let bytes = slice(source, start, length)?;
        *position = start + length;
        Ok(bytes)
    }

    fn region(&mut self) -> Result<Bytes> {
        let attached = self.attached()?;
        let (region, is_new) = match std::mem::replace(attached, Arrived::Taken) {
            Arrived::Descriptor(file) => (memory::open(file)?, true),
            Arrived::Region(region) => (region, false),
            Arrived::Taken => return Err(Fault::Broken("it named a descriptor twice")),
        };
        *attached = Arrived::Region(region.clone());
        if is_new {
            self.charge(region.len())?;
        }
        Ok(region)
    }

    fn attached(&mut self) -> Result<&mut Arrived> {
        let index = self.size()?;
        self.attached.get_mut(index).ok_or(NO_DESCRIPTOR)
    }
}

fn slice(bytes: &Bytes, start: usize, length: usize) -> Result<Bytes> {
    let end = start.saturating_add(length);
    ensure(end <= bytes.len(), TRUNCATED)?;
    Ok(bytes.slice(start..end))
}
