use std::borrow::Cow;
use std::error::Error;

use unmoor_spi::Value;

type Name = &'static str;

fn crosses<T: Value>() {}

fn main() {
    crosses::<Name>();
    crosses::<Cow<'static, str>>();
    crosses::<Box<dyn Error>>();
    crosses::<std::io::Error>();
    crosses::<std::sync::Arc<u8>>();
}
