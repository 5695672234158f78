//! Picks a few fields out of one line of compact JSON, several times faster than a full parser.
//!
//! Anything unusual, such as a space between tokens or an escape in a wanted string, gives `None`.
//! The caller then falls back to a full parser.

/// A scanner over one line of JSON. `rest` is the part that it has not consumed yet.
pub struct Skim<'a> {
    line: &'a str,
    rest: &'a [u8],
}

impl<'a> Skim<'a> {
    /// A scanner at the start of `line`.
    pub fn new(line: &'a str) -> Self {
        Self { line, rest: line.as_bytes() }
    }

    /// The part of the line that has not been consumed.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Consumes so many `bytes`.
    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) -> Option<()> {
        self.rest.get(bytes..).map(|rest| self.rest = rest)
    }

    /// Consumes `token` if it comes next, and returns whether it did.
    #[inline(always)]
    pub fn takes<const N: usize>(&mut self, token: &[u8; N]) -> bool {
        self.rest.first_chunk() == Some(token) && self.advance(N).is_some()
    }

    /// Reads an object, calling `field` with each key. `field` has to read or [skip](Self::skip)
    /// the value.
    #[inline(always)]
    pub fn object(
        &mut self,
        mut field: impl FnMut(&mut Self, &'a [u8]) -> Option<()>,
    ) -> Option<()> {
        self.takes(b"{\"").then_some(())?;
        loop {
            let key = self.up_to_quote_or_escape()?;
            self.takes(b"\":").then_some(())?;
            field(self, key)?;
            if !self.takes(b",\"") {
                return self.takes(b"}").then_some(());
            }
        }
    }

    /// Reads a string. Returns `None` if the string contains an escape.
    #[inline(always)]
    pub fn text(&mut self) -> Option<&'a str> {
        self.takes(b"\"").then_some(())?;
        let start = self.line.len() - self.rest.len();
        let length = self.up_to_quote_or_escape()?.len();
        self.line.get(start..start + length).filter(|_| self.takes(b"\""))
    }

    /// Reads a string without escapes, or `null`, which gives `Some(None)`.
    #[inline(always)]
    pub fn text_or_null(&mut self) -> Option<Option<&'a str>> {
        if self.takes(b"null") { Some(None) } else { self.text().map(Some) }
    }

    /// Reads `true` or `false`.
    #[inline(always)]
    pub fn flag(&mut self) -> Option<bool> {
        if self.takes(b"false") { Some(false) } else { self.takes(b"true").then_some(true) }
    }

    /// Reads a non-negative integer.
    #[inline(always)]
    pub fn count(&mut self) -> Option<u64> {
        let mut count = 0_u64;
        let mut digits = 0;
        for digit in self.rest.iter().take(18).take_while(|byte| byte.is_ascii_digit()) {
            count = count * 10 + u64::from(digit - b'0');
            digits += 1;
        }
        self.advance(digits).filter(|()| digits > 0).map(|()| count)
    }

    /// Skips a value of any type.
    #[inline(always)]
    pub fn skip(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match self.rest.first()? {
                b',' | b'}' | b']' if depth == 0 => return Some(()),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                b'"' => {
                    self.advance(1)?;
                    while self.up_to_quote_or_escape().and(self.rest.first())? == &b'\\' {
                        self.advance(2)?;
                    }
                    // Check what follows the closing quote. If a record was cut off inside a string
                    // and the next was appended, that record's first key is here.
                    matches!(self.rest.get(1)?, b',' | b':' | b'}' | b']').then_some(())?;
                }
                _ => {}
            }
            self.advance(1)?;
        }
    }

    /// Consumes and returns the bytes before the next quote or backslash. Most strings are too
    /// short for `memchr` to pay off, so this tests eight bytes at a time.
    #[inline(always)]
    fn up_to_quote_or_escape(&mut self) -> Option<&'a [u8]> {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let mut length = 0;
        let length = loop {
            let Some(word) = self.rest.get(length..)?.first_chunk() else {
                break length
                    + self.rest[length..].iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
            };
            let zero_where = |byte: u8| u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            // The lowest byte that is zero gets its top bit set, and no byte below it does.
            let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
            match zeros(zero_where(b'"')) | zeros(zero_where(b'\\')) {
                0 => length += 8,
                found => break length + found.trailing_zeros() as usize / 8,
            }
        };
        let (passed, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(passed)
    }
}
