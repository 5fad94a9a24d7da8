//! Connects two processes, and sends each request to what answers it.

use std::sync::Arc;

use super::fault::{Fault, Result};
use super::peer::{CALL, Incoming, OtherSide, Outgoing, POLL, Peer, RELEASE};
use super::socket::Socket;
use super::tasks::ExportedTask;
use super::{call, tasks};

/// The process at the other end of `control`. Some thread has to [listen](Peer::listen) to it.
pub fn connect(control: Socket, other: impl OtherSide + 'static) -> Arc<Peer> {
    Peer::new(control, Box::new(other), serve)
}

fn serve(kind: u8, request: &mut Incoming<'_>, reply: &mut Outgoing<'_>) -> Result<()> {
    match kind {
        CALL => call::answer(request, reply),
        POLL => tasks::answer(request, reply),
        RELEASE => release(request, reply),
        _ => Err(Fault::Broken("it sent a message of no known kind")),
    }
}

/// The reply says whether `&mut` arguments follow, as they do when a task has been cancelled.
fn release(request: &mut Incoming<'_>, reply: &mut Outgoing<'_>) -> Result<()> {
    let id = request.number()?;
    let times_sent_home = request.number()?;
    let last = request.peer.exports.release(id, times_sent_home)?;
    if let Some(export) = last.and_then(Arc::into_inner) {
        // It has to outlast the target.
        let _sources = export.sources;
        if let Ok(task) = export.target.downcast::<ExportedTask>() {
            let mut frame = task.free();
            reply.flag(!frame.write_backs.is_empty());
            return reply.write_back(&mut frame);
        }
    }
    reply.flag(false);
    Ok(())
}
