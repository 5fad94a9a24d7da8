//! Sets a key in Redis and takes it back, over a connection that it keeps.

use std::sync::{LazyLock, Mutex};

use redis::{Client, Connection};
use unmoor_crates::{Outcome, endpoint, unique_key};

unmoor_spi::connector!(name = "redis");
unmoor_spi::exercise!(work);

static CONNECTION: LazyLock<Mutex<Connection>> = LazyLock::new(|| Mutex::new(connect().unwrap()));

fn connect() -> Outcome<Connection> {
    Ok(Client::open(endpoint("UNMOOR_TEST_REDIS")?)?.get_connection()?)
}

fn work() -> Outcome {
    let mut connection = CONNECTION.lock().unwrap();
    let key = unique_key()?;
    redis::cmd("SET").arg(&key).arg("1,2").exec(&mut *connection)?;
    assert_eq!(redis::cmd("GETDEL").arg(&key).query::<String>(&mut *connection)?, "1,2");
    Ok(())
}
