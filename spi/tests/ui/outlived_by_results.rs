use unmoor_spi::{Value, interface};

#[derive(Value)]
struct Query<'a>(&'a str);

#[interface]
trait Hidden {
    fn rows(&self, query: Query) -> impl Iterator<Item = u8>;
}

#[interface(impl_for_handle)]
trait Second {
    fn rows<'a, 'b>(&'a self, text: &'b str) -> (Box<dyn Iterator<Item = u8> + 'a>, Box<dyn Iterator<Item = u8> + 'b>);
}

#[interface(impl_for_handle)]
trait Mixed {
    fn rows(&self, log: &mut Vec<u8>) -> (impl Iterator<Item = u8>, Box<dyn Iterator<Item = u8> + '_>);
}

#[interface(impl_for_handle)]
trait Disguised {
    fn rows<'async_trait>(&self) -> Box<dyn Iterator<Item = u8> + 'async_trait>;
}

#[interface]
trait Nested {
    fn rows(&self) -> Result<futures_core::stream::BoxStream<'_, Box<dyn Iterator<Item = u8> + '_>>, String>;
}

#[interface]
trait Cursor: Send + 'static {}

impl<T: Cursor + ?Sized> Cursor for Box<T> {}

#[interface(impl_for_handle)]
trait Lasting {
    fn open(&self) -> impl Cursor;
}

fn main() {}
