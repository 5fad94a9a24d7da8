//! The coordinator and the conformance suite, against connectors in this process that fail on request.

mod conformance;
mod coordinator;
mod fakes;
