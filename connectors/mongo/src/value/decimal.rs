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
            digits /= 10;
            exponent += 1;
        }
        Self {
            digits,
            exponent: if digits == 0 { 0 } else { exponent },
        }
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
        // Zeros at the end go to the exponent, so that only significant digits can overflow.
        let fraction = fraction.trim_end_matches('0');
        let significant = if fraction.is_empty() {
            whole.trim_end_matches('0')
        } else {
            whole
        };
        let push = |digits: i128, digit: char| digits.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        let digits = significant.chars().chain(fraction.chars()).try_fold(0, push)?;
        let shift = i32::try_from(whole.len() - significant.len()).ok()? - i32::try_from(fraction.len()).ok()?;
        let exponent = i32::from(exponent.parse::<i16>().ok()?) + shift;
        Some(Self::new(
            if unsigned.len() < mantissa.len() {
                -digits
            } else {
                digits
            },
            exponent,
        ))
    }

    /// The fewest digits that read back as `double`: 19.99, not 19.989999999999998436.
    pub fn of_double(double: f64) -> Option<Self> {
        Self::parse(&format!("{double:e}"))
    }

    /// The double that prints as these digits, given as few as it needs or as many as they are. So
    /// 0.1 has one, and so has 0.10000000000000001, which is how `%.17g` prints the same.
    pub fn to_double(self) -> Option<f64> {
        let double: f64 = format!("{}e{}", self.digits, self.exponent).parse().ok()?;
        let with_as_many = || Self::parse(&format!("{double:.*e}", self.length().saturating_sub(1) as usize));
        (Self::of_double(double) == Some(self) || with_as_many() == Some(self)).then_some(double)
    }

    /// The double that `to_double` gives, if this number has no more digits than programs print for a double.
    pub fn as_printed_double(self) -> Option<f64> {
        if self.length() <= 17 { self.to_double() } else { None }
    }

    /// How many significant digits the number has.
    fn length(self) -> u32 {
        self.digits.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1)
    }

    /// The number × 10^`scale`, if that is whole and not too large.
    pub fn unscaled(self, scale: u8) -> Option<i128> {
        self.digits
            .checked_mul(10_i128.checked_pow((self.exponent + i32::from(scale)).try_into().ok()?)?)
    }

    /// The least whole number that is not below this one, or the nearest that an `i128` has.
    pub fn ceiling(self) -> i128 {
        let Ok(places @ 1..) = u32::try_from(-self.exponent) else {
            let farthest = if self.digits < 0 { i128::MIN } else { i128::MAX };
            return self.unscaled(0).unwrap_or(farthest);
        };
        // It is not whole, since `digits` has no trailing zero.
        let toward_zero = 10_i128.checked_pow(places).map_or(0, |unit| self.digits / unit);
        toward_zero + i128::from(self.digits > 0)
    }

    /// Rounds to at most `places` after the point. A half goes away from zero, as in Hive's `round`.
    pub fn rounded(self, places: u8) -> Self {
        let Ok(excess @ 1..) = u32::try_from(-self.exponent - i32::from(places)) else {
            return self;
        };
        let with_one_more = 10_i128.checked_pow(excess - 1).map_or(0, |unit| self.digits / unit);
        Self::new(with_one_more / 10 + with_one_more % 10 / 5, -i32::from(places))
    }

    /// How many digits the number has before and after the point.
    pub fn width(self) -> (u32, u32) {
        (
            self.length().saturating_add_signed(self.exponent),
            self.exponent.min(0).unsigned_abs(),
        )
    }
}
