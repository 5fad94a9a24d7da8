//! Exact decimal numbers, as the common ground of BSON's four numeric types and of numerals.

/// `digits` × 10^`exponent`, with no trailing zero in `digits`, so that equal numbers are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    digits: i128,
    exponent: i32,
}

impl Decimal {
    pub fn new(mut digits: i128, mut exponent: i32) -> Self {
        while digits != 0 && digits % 10 == 0 {
            (digits, exponent) = (digits / 10, exponent + 1);
        }
        Self { digits, exponent: if digits == 0 { 0 } else { exponent } }
    }

    /// Reads `-12.50` or `1.25E+3`. A leading zero or `+`, as in a postcode or a telephone number,
    /// is something that a number would lose.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.is_empty() || (whole.len() > 1 && whole.starts_with('0')) {
            return None;
        }
        let fraction = fraction.trim_end_matches('0');
        let push = |digits: i128, digit: char| digits.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        let digits = whole.chars().chain(fraction.chars()).try_fold(0, push)?;
        let exponent = i32::from(exponent.parse::<i16>().ok()?) - i32::try_from(fraction.len()).ok()?;
        Some(Self::new(if unsigned.len() < mantissa.len() { -digits } else { digits }, exponent))
    }

    /// The fewest digits that read back as `double`: 19.99, not 19.989999999999998436.
    pub fn of_double(double: f64) -> Option<Self> {
        Self::parse(&format!("{double:e}"))
    }

    pub fn to_double(self) -> f64 {
        format!("{}e{}", self.digits, self.exponent).parse().unwrap_or(f64::NAN)
    }

    /// The number × 10^`scale`, if that is whole and not too large.
    pub fn unscaled(self, scale: u8) -> Option<i128> {
        self.digits.checked_mul(10_i128.checked_pow((self.exponent + i32::from(scale)).try_into().ok()?)?)
    }

    /// How many digits it has before and after the point.
    pub fn width(self) -> (u32, u32) {
        let length = self.digits.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1);
        (length.saturating_add_signed(self.exponent), self.exponent.min(0).unsigned_abs())
    }
}
