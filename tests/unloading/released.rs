//! What a connector that was built with 0.1.0 says of its interfaces. A failure here means that such connectors would break.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_lite::Stream;
use unmoor_records::{Batch, Columns};
use unmoor_spi::{Handle, Interface, Items, Value, interface};

#[derive(Clone, Value)]
#[cross(grows)]
struct Request {
    names: BTreeMap<Arc<str>, Arc<[Box<u8>]>>,
    #[cross(default)]
    tries: u8,
}

#[interface]
trait Released {
    fn plain(&self, request: &Request, bytes: &mut [u8], log: &mut Vec<String>) -> io::Result<Bytes>;
    fn name(&mut self, path: Option<&Path>) -> &str;
    async fn wait(&self, other: Handle<dyn Released>) -> Arc<Request>;
    fn boxed(&self, names: &[&str]) -> Pin<Box<dyn Future<Output = u8> + Send + '_>>;
    fn lent(&self) -> impl Stream<Item = u8>;
    fn owned(self, items: Items<u8>) -> Pin<Box<dyn Stream<Item = u8> + Send>>;
    fn batch(&self, batch: Batch, columns: Columns);
}

/// The numbers are what that release, at 594b43a, gives for the items above.
#[test]
fn each_shape_of_method_keeps_its_signature() {
    let released = [
        0xb565_4c51_f334_199d,
        0x60f9_40d9_4386_c0f1,
        0x8561_d619_280d_226a,
        0xc199_ac2a_962c_1d52,
        0xc484_ce36_23cd_65af,
        0x6d04_7845_5dd2_afd8,
        0x9898_89a8_f7c4_5ca0,
    ];
    assert_eq!(<dyn Released>::signatures(), released);
}
