//! Adds to a count with the system's SQLite, in a file that all jobs share and keep open.

use std::sync::{LazyLock, Mutex};

use rusqlite::Connection;
use unmoor_crates::{Outcome, shared_file};

unmoor_spi::connector!(name = "rusqlite");
unmoor_spi::exercise!(work);

static DATABASE: LazyLock<Mutex<Connection>> =
    LazyLock::new(|| Mutex::new(Connection::open(shared_file("count.db").unwrap()).unwrap()));

fn work() -> Outcome {
    let database = DATABASE.lock().unwrap();
    database
        .execute_batch("PRAGMA synchronous = OFF; BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS counts (n UNIQUE)")?;
    let highest: i64 = database.query_row("SELECT coalesce(max(n), 0) FROM counts", [], |row| row.get(0))?;
    // Only the lock keeps another job from having this file meanwhile.
    let turn = shared_file("count.turn")?;
    std::fs::File::create_new(&turn)?;
    std::thread::sleep(std::time::Duration::from_millis(1));
    std::fs::remove_file(turn)?;
    database.execute("INSERT INTO counts VALUES (?1)", [highest + 1])?;
    database.execute_batch("COMMIT")?;
    assert_eq!(
        database.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))?,
        "ok"
    );
    Ok(())
}
