//! The orders in which drivers once stored the bytes of a UUID.

#[derive(Clone, Copy)]
pub enum ByteOrder {
    Java,
    CSharp,
    Python,
}

impl ByteOrder {
    pub const NAMES: [(&str, Self); 3] = [("java", Self::Java), ("csharp", Self::CSharp), ("python", Self::Python)];

    /// Turns a UUID's bytes from this order to the standard one, or back.
    pub fn swap(self, uuid: &mut [u8]) {
        for &(from, to) in self.reversed().iter() {
            uuid[from..to].reverse();
        }
    }

    fn reversed(self) -> &'static [(usize, usize)] {
        match self {
            Self::Java => &[(0, 8), (8, 16)],
            Self::CSharp => &[(0, 4), (4, 6), (6, 8)],
            Self::Python => &[],
        }
    }
}
