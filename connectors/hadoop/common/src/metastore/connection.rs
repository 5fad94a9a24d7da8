//! One connection to one metastore, and the calls on it.

use std::io::{self, BufReader, Read, Write};
use std::net::SocketAddr;
use std::time::Instant;

use thrift::TConfiguration;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol,
};
use unmoor_records::Error;

use super::sasl::Sasl;
use super::socket::Socket;
use super::value::{Record, Value};
use crate::site::Security;

/// Hive's own limit for a message is 100 MiB.
const MAX_ANSWER_BYTES: u64 = 128 << 20;
const MAX_TEXT_BYTES: usize = 16 << 20;

pub enum Connection {
    Plain(BufReader<Socket>),
    Secured(Box<Sasl>),
}

pub struct Call {
    method: &'static str,
    arguments: Record,
}

/// What a server throws.
pub struct Exception {
    /// The exception's place among those that the method declares, from 1. Any other has 0.
    pub number: i16,
    message: String,
}

impl Call {
    pub fn new(method: &'static str, arguments: impl IntoIterator<Item = Value>) -> Self {
        Self {
            method,
            arguments: Record((1..).zip(arguments).collect()),
        }
    }

    fn to_bytes(&self) -> thrift::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut output = TBinaryOutputProtocol::new(&mut bytes, true);
        output.write_message_begin(&TMessageIdentifier::new(self.method, TMessageType::Call, 0))?;
        self.arguments.write(&mut output)?;
        output.write_message_end()?;
        Ok(bytes)
    }

    fn read_answer(&self, from: &mut dyn Read) -> thrift::Result<Result<Value, Exception>> {
        let limits = TConfiguration::builder()
            .max_string_size(Some(MAX_TEXT_BYTES))
            .build()?;
        let mut input = TBinaryInputProtocol::with_config(from.take(MAX_ANSWER_BYTES), true, limits);
        let head = input.read_message_begin()?;
        let mut body = Record::read(&mut input)?;
        input.read_message_end()?;
        match (head.message_type, body.0.pop_first()) {
            _ if head.name != self.method => Err(io::Error::other("it is to another request").into()),
            (TMessageType::Exception, first) => Ok(Err(Exception {
                number: 0,
                message: first.map(|(_, text)| text.text()).unwrap_or_default(),
            })),
            (_, Some((0, result))) => Ok(Ok(result)),
            (_, Some((number, thrown))) => Ok(Err(Exception {
                number,
                message: thrown.record().text(1),
            })),
            (_, None) if self.method.starts_with("get_") => Err(io::Error::other("it has no result").into()),
            (_, None) => Ok(Ok(Record::default().into())),
        }
    }
}

impl Exception {
    pub fn refusal_to(self, action: &str) -> Error {
        Error::failed(format!("the metastore refused to {action}: {}", self.message))
    }
}

impl Connection {
    pub fn open(address: SocketAddr, security: Option<&Security>, deadline: Instant) -> io::Result<Self> {
        let socket = Socket::connect(address, deadline)?;
        Ok(match security {
            Some(security) => Self::Secured(Sasl::log_in(socket, security)?.into()),
            None => Self::Plain(BufReader::new(socket)),
        })
    }

    /// Makes a call, and returns its value or exception. After an I/O error, the connection is of no more use.
    pub fn call(&mut self, call: &Call, deadline: Instant) -> io::Result<Result<Value, Exception>> {
        let request = call.to_bytes().map_err(io::Error::other)?;
        let answers: &mut dyn Read = match self {
            Self::Plain(socket) => {
                socket.get_mut().deadline = deadline;
                socket.get_mut().write_all(&request)?;
                socket
            }
            Self::Secured(sasl) => {
                sasl.socket.deadline = deadline;
                sasl.send(&request)?;
                &mut **sasl
            }
        };
        call.read_answer(answers).map_err(|error| match error {
            thrift::Error::Transport(error) => io::Error::other(error.message),
            thrift::Error::Protocol(error) => io::Error::other(format!("its answer is damaged: {}", error.message)),
            other => io::Error::other(other),
        })
    }
}
