//! What this image starts, and the hooks that stop it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::join_all;
use mongodb::Client;
use tokio::runtime::{Builder, Handle, Runtime};
use unmoor_records::Error;
use unmoor_spi::ReleaseContext;

use crate::login::Login;

unmoor_spi::lazy! {
    /// The async runtime. One worker is enough to move bytes, since the caller's thread decodes them.
    static RUNTIME: Runtime = try start();
}
unmoor_spi::release_hook!(close_clients);

/// How long a call waits before it lets the job see whether it has been cancelled.
pub const TICK: Duration = Duration::from_millis(100);

/// In cache mode, jobs with the same login share a client and its connections.
static CLIENTS: Mutex<Vec<(Login, Client)>> = Mutex::new(Vec::new());

fn start() -> std::io::Result<Runtime> {
    // tokio panics if it has no descriptors for its signals, and gives an error for all others.
    drop([std::io::pipe()?, std::io::pipe()?, std::io::pipe()?]);
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("mongo-worker")
        .enable_io()
        .enable_time()
        .build()
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The runtime, which the first call starts.
pub fn handle() -> Result<Handle, Error> {
    let runtime = RUNTIME
        .get()
        .map_err(|error| Error::failed(format!("cannot start the worker thread: {error}")))?;
    Ok(runtime.handle().clone())
}

/// Waits for `work`, as long as the job may go on.
pub fn finish<T>(
    work: impl Future<Output = Result<T, Error>>,
    go_on: &dyn Fn() -> Result<(), Error>,
) -> Result<T, Error> {
    handle()?.block_on(async {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(TICK, &mut work).await {
                Ok(result) => return result,
                Err(_) => go_on()?,
            }
        }
    })
}

/// The client for `login`. Call it on the runtime.
pub async fn client(login: &Login) -> mongodb::error::Result<Client> {
    let known = |clients: &[(Login, Client)]| {
        clients
            .iter()
            .find(|(other, _)| other == login)
            .map(|(_, client)| client.clone())
    };
    if let Some(client) = known(&lock(&CLIENTS)) {
        return Ok(client);
    }
    let options = login.client_options().await?;
    let mut clients = lock(&CLIENTS);
    if let Some(client) = known(&clients) {
        return Ok(client);
    }
    let client = Client::with_options(options)?;
    clients.push((login.clone(), client.clone()));
    Ok(client)
}

/// Ends the clients' sessions and cursors on their servers, while there is still a runtime to do it.
fn close_clients(context: &ReleaseContext) -> Result<(), Error> {
    let clients = std::mem::take(&mut *lock(&CLIENTS));
    if clients.is_empty() {
        return Ok(());
    }
    // A plain shutdown waits for ever on a cursor that is still held.
    let closing = clients
        .into_iter()
        .map(|(_, client)| client.shutdown().immediate(true).into_future());
    // This is a courtesy to the server, which expires them by itself. One that is down gets none.
    let patience = context.time_left().min(Duration::from_secs(1));
    if handle()?
        .block_on(async { tokio::time::timeout(patience, join_all(closing)).await })
        .is_err()
    {
        tracing::debug!("the server did not answer while the client was closing");
    }
    Ok(())
}
