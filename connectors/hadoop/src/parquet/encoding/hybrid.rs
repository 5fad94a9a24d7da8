//! Parquet's encoding for small numbers: a run of one number is counted, and the numbers between runs are bit-packed.

use crate::write::pack::put_number;

/// Numbers are packed in groups of so many. A shorter run is not worth counting.
const GROUP: usize = 8;

/// The most numbers behind one header, which then takes one byte. Other writers stop there too.
const MAX_PACKED: usize = 63 * GROUP;

/// A level or an index into a dictionary.
pub trait Number: Copy + Eq + Into<i64> {}

impl Number for i16 {}
impl Number for u32 {}

/// The bits that it takes to write any number up to `max`.
pub fn width(max: usize) -> u32 {
    max.max(1).ilog2() + 1
}

pub fn encode(numbers: &[impl Number], width: u32, out: &mut Vec<u8>) {
    let mut unwritten = 0;
    let mut at = 0;
    // Only the last group may be padded, so a run can start only where a group ends.
    while let Some(&first) = numbers.get(at) {
        let whole_groups = numbers[at..].as_chunks().0.iter();
        let mut run = GROUP * whole_groups.take_while(|group| **group == [first; GROUP]).count();
        if run == 0 {
            at += GROUP;
            continue;
        }
        run += numbers[at + run..].iter().take_while(|next| **next == first).count();
        write_packed(&numbers[unwritten..at], width, out);
        put_number(run << 1, out);
        out.extend_from_slice(&first.into().to_le_bytes()[..width.div_ceil(8) as usize]);
        at += run;
        unwritten = at;
    }
    write_packed(&numbers[unwritten..], width, out);
}

fn write_packed(numbers: &[impl Number], width: u32, out: &mut Vec<u8>) {
    for some in numbers.chunks(MAX_PACKED) {
        put_number(some.len().div_ceil(GROUP) << 1 | 1, out);
        pack(some, width, out);
    }
}

/// Writes each number in `width` bits, lowest bit first, and pads the last group with zeros.
pub fn pack(numbers: &[impl Number], width: u32, out: &mut Vec<u8>) {
    let end = out.len() + numbers.len().div_ceil(GROUP) * width as usize;
    let mut pending = 0_u64;
    let mut bits = 0;
    for &number in numbers {
        pending |= number.into().cast_unsigned() << bits;
        bits += width;
        if bits >= u32::BITS {
            out.extend_from_slice(&(pending as u32).to_le_bytes());
            pending >>= u32::BITS;
            bits -= u32::BITS;
        }
    }
    out.extend_from_slice(&pending.to_le_bytes());
    out.resize(end, 0);
}
