type Rows<'a> = Box<dyn Iterator<Item = u8>>;

#[unmoor_spi::interface]
trait Table {
    fn scan(&self) -> Rows<'_>;
}

fn main() {}
