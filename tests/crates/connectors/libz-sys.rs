//! Compresses text with the system's zlib, and reads it back.

use libz_sys::{Z_OK, compress, uncompress};

unmoor_spi::connector!(name = "libz-sys");
unmoor_spi::exercise!(work);

fn work() {
    let text = b"row, ".repeat(200);
    let mut packed = [0; 1000];
    let mut packed_length = 1000;
    let mut unpacked = [0; 1000];
    let mut unpacked_length = 1000;
    // SAFETY: each pointer comes with its buffer's length.
    let status = unsafe { compress(packed.as_mut_ptr(), &mut packed_length, text.as_ptr(), text.len() as _) };
    assert_eq!(status, Z_OK);
    // SAFETY: as above, and zlib has set `packed_length` to what it wrote.
    let status = unsafe {
        uncompress(
            unpacked.as_mut_ptr(),
            &mut unpacked_length,
            packed.as_ptr(),
            packed_length,
        )
    };
    assert_eq!((status, &unpacked[..]), (Z_OK, &text[..]));
}
