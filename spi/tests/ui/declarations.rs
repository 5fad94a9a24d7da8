#![allow(unexpected_cfgs)]

struct NoHook;

unmoor_spi::connector!("demo");
unmoor_spi::connector!(name = "two words", allocator = jemalloc);
unmoor_spi::release_hook!(NoHook);
unmoor_spi::exercise!(|| 5);
unmoor_spi::export!(NoHook);

fn main() {}
