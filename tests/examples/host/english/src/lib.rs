//! A plugin.

use farewell as _;
use greeter_api::{Greeter, Snub};

unmoor_spi::connector!(name = "english");
unmoor_spi::export!(dyn Greeter = English);

struct English;

impl Greeter for English {
    fn greet(&self, name: &str) -> Result<String, Snub> {
        if name.is_empty() {
            Err(Snub::Stranger)
        } else {
            Ok(format!("Hello, {name}"))
        }
    }
}

#[test]
fn it_greets_through_a_handle_with_no_host() {
    let greeter = unmoor_spi::Handle::<dyn Greeter>::new(English);
    assert_eq!(greeter.clone().greet("you").unwrap().unwrap(), "Hello, you");
    assert!(matches!(greeter.greet(""), Ok(Err(Snub::Stranger))));
}
