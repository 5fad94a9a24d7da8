type Name = &'static str;

#[unmoor_spi::interface]
trait Named {
    fn name(&self) -> Name;
}

fn main() {}
