//! Picking a few fields out of one line of compact JSON, several times faster than a parser can.
//!
//! Anything unusual, such as a space between tokens or an escape in a wanted text, gives `None`.
//! The caller then parses the line properly.

/// What is left of a line.
pub struct Skim<'a> {
    line: &'a str,
    rest: &'a [u8],
}

impl<'a> Skim<'a> {
    pub fn new(line: &'a str) -> Self {
        Self { line, rest: line.as_bytes() }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) -> Option<()> {
        self.rest.get(bytes..).map(|rest| self.rest = rest)
    }

    /// Passes over `token`, if that comes next.
    #[inline(always)]
    pub fn takes<const N: usize>(&mut self, token: &[u8; N]) -> bool {
        self.rest.first_chunk() == Some(token) && self.advance(N).is_some()
    }

    /// Calls `field` with each key of an object. It has to read or [skip](Self::skip) the value.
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

    /// A text with no escape in it.
    #[inline(always)]
    pub fn text(&mut self) -> Option<&'a str> {
        self.takes(b"\"").then_some(())?;
        let start = self.line.len() - self.rest.len();
        let length = self.up_to_quote_or_escape()?.len();
        self.line.get(start..start + length).filter(|_| self.takes(b"\""))
    }

    /// The same, or `null`.
    #[inline(always)]
    pub fn text_or_null(&mut self) -> Option<Option<&'a str>> {
        if self.takes(b"null") { Some(None) } else { self.text().map(Some) }
    }

    #[inline(always)]
    pub fn flag(&mut self) -> Option<bool> {
        if self.takes(b"false") { Some(false) } else { self.takes(b"true").then_some(true) }
    }

    /// A whole number that is not negative.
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

    /// Passes over a value of any type.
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
                    // A record that was cut off inside a text has the next one's first key here.
                    matches!(self.rest.get(1)?, b',' | b':' | b'}' | b']').then_some(())?;
                }
                _ => {}
            }
            self.advance(1)?;
        }
    }

    /// Most texts are too short for `memchr` to pay off, so this tests eight bytes at a time.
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
