use unmoor_spi::Value;

#[derive(Value)]
struct Literal {
    name: &'static str,
}

#[derive(Value)]
struct Borrowing<'a>(std::borrow::Cow<'a, str>);

#[derive(Value)]
union Either {
    number: u32,
}

fn main() {}
