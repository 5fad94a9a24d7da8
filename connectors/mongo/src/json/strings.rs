//! The runs of text that have delimiters of their own: strings, patterns and functions.
//!
//! Each function starts after the opening delimiter, and returns how many bytes it has read.

/// How far a function got before it failed, and what it expected there.
pub type Stopped = (usize, &'static str);

/// Appends a string's bytes, UTF-8 or not: that is for its column to judge.
pub fn unescape(text: &[u8], quote: u8, out: &mut Vec<u8>) -> Result<usize, Stopped> {
    const UNCLOSED: &str = "a closing quote for the text";
    let mut at = 0;
    loop {
        let plain = text[at..]
            .iter()
            .position(|&byte| byte == quote || byte == b'\\' || byte == b'\n');
        let end = at + plain.ok_or((text.len(), UNCLOSED))?;
        out.extend(&text[at..end]);
        at = match text[end] {
            b'\\' => end + 1 + escape(&text[end + 1..], out).ok_or((end, "valid escapes in the text"))?,
            b'\n' => return Err((end, UNCLOSED)),
            _ => return Ok(end + 1),
        };
    }
}

fn escape(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    out.push(match *text.first()? {
        itself @ (b'"' | b'\'' | b'`' | b'\\' | b'/') => itself,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        b'u' => return utf16(text, out),
        b'x' => {
            let digits = str::from_utf8(text.get(1..3)?)
                .ok()
                .filter(|digits| !digits.starts_with('+'))?;
            let letter = char::from(u8::from_str_radix(digits, 16).ok()?);
            out.extend(letter.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(3);
        }
        _ => return None,
    });
    Some(1)
}

fn utf16(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let unit = |digits: &[u8]| {
        digits.iter().try_fold(0, |unit, &digit| {
            Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
        })
    };
    let first = unit(text.get(1..5)?)?;
    let second = text.get(5..11).and_then(|next| unit(next.strip_prefix(b"\\u")?));
    match char::decode_utf16([first].into_iter().chain(second)).next()? {
        Ok(letter) => {
            out.extend(letter.encode_utf8(&mut [0; 4]).as_bytes());
            Some(6 * letter.len_utf16() - 1)
        }
        // Half a pair gets the bytes that it would have as a letter, which are not UTF-8.
        Err(_) => {
            out.extend([0xed, 0x80 | (first >> 6 & 0x3f) as u8, 0x80 | (first & 0x3f) as u8]);
            Some(5)
        }
    }
}

/// Reads up to the `/` that closes a pattern.
pub fn pattern(text: &[u8]) -> Result<usize, Stopped> {
    const UNCLOSED: &str = "a closing `/` for the pattern";
    let mut at = 0;
    let mut is_in_class = false;
    loop {
        match *text.get(at).ok_or((text.len(), UNCLOSED))? {
            b'\\' => at += 1,
            b'[' => is_in_class = true,
            b']' => is_in_class = false,
            b'/' if !is_in_class => return Ok(at),
            b'\n' => return Err((at, UNCLOSED)),
            _ => {}
        }
        at += 1;
    }
}

/// Reads through the `}` that closes a JavaScript function, which mongoexport wrote bare before 2.6.
pub fn function(text: &[u8]) -> Result<usize, Stopped> {
    let mut at = 0;
    let mut depth = 0;
    let mut quote = None;
    loop {
        let byte = *text.get(at).ok_or((text.len(), "the end of the function"))?;
        at += 1;
        match (byte, quote) {
            (b'\\', _) => at += 1,
            (_, Some(open)) if byte == open || byte == b'\n' => quote = None,
            (b'"' | b'\'', None) => quote = Some(byte),
            (b'{', None) => depth += 1,
            (b'}', None) if depth <= 1 => return Ok(at),
            (b'}', None) => depth -= 1,
            _ => {}
        }
    }
}
