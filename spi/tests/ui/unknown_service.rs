unmoor_spi::connector!(name = "demo", requires = ["host-version", "host-versio"]);

fn main() {}
