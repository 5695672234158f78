//! Picking a few fields out of one line of compact JSON, several times faster than a parser can.
//!
//! Anything unusual, such as a space between tokens or an escape in a wanted text, gives `None`.
//! The caller then parses the line properly.

/// What is left of a line.
pub struct Skim<'a> {
    line: &'a str,
    at: usize,
}

impl<'a> Skim<'a> {
    pub fn new(line: &'a str) -> Self {
        Self { line, at: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.line.as_bytes()[self.at..]
    }

    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
    }

    /// Passes over `token`, if that comes next.
    pub fn takes(&mut self, token: &[u8]) -> bool {
        let is_next = self.rest().starts_with(token);
        self.at += if is_next { token.len() } else { 0 };
        is_next
    }

    /// Calls `field` with each key of an object. It has to read or [skip](Self::skip) the value.
    #[inline]
    pub fn object(
        &mut self,
        mut field: impl FnMut(&mut Self, &'a [u8]) -> Option<()>,
    ) -> Option<()> {
        self.takes(b"{").then_some(())?;
        loop {
            let key = self.plain_text()?;
            self.takes(b":").then_some(())?;
            field(self, &self.line.as_bytes()[key])?;
            if !self.takes(b",") {
                return self.takes(b"}").then_some(());
            }
        }
    }

    /// A text with no escape in it.
    pub fn text(&mut self) -> Option<&'a str> {
        self.line.get(self.plain_text()?)
    }

    /// The same, or `null`.
    pub fn text_or_null(&mut self) -> Option<Option<&'a str>> {
        if self.takes(b"null") { Some(None) } else { self.text().map(Some) }
    }

    pub fn flag(&mut self) -> Option<bool> {
        if self.takes(b"false") { Some(false) } else { self.takes(b"true").then_some(true) }
    }

    /// A whole number that is not negative.
    pub fn count(&mut self) -> Option<u64> {
        let (mut count, mut digits) = (0_u64, 0);
        for digit in self.rest().iter().take(18).take_while(|byte| byte.is_ascii_digit()) {
            count = count * 10 + u64::from(digit - b'0');
            digits += 1;
        }
        self.at += digits;
        (digits > 0).then_some(count)
    }

    /// Passes over a value of any type.
    pub fn skip(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match self.rest().first()? {
                b',' | b'}' | b']' if depth == 0 => return Some(()),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                b'"' => {
                    self.at += 1;
                    while self.seek_quote_or_escape()? == b'\\' {
                        self.at = self.line.len().min(self.at + 2);
                    }
                    // A record that was cut off inside a text has the next one's first key here.
                    matches!(self.rest().get(1)?, b',' | b':' | b'}' | b']').then_some(())?;
                }
                _ => {}
            }
            self.at += 1;
        }
    }

    #[inline]
    fn plain_text(&mut self) -> Option<std::ops::Range<usize>> {
        self.takes(b"\"").then_some(())?;
        let start = self.at;
        (self.seek_quote_or_escape()? == b'"').then_some(())?;
        self.at += 1;
        Some(start..self.at - 1)
    }

    /// Most texts are too short for `memchr` to pay off, so this tests eight bytes at a time.
    #[inline]
    fn seek_quote_or_escape(&mut self) -> Option<u8> {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        while let Some(eight) = self.rest().first_chunk::<8>() {
            let zero_where = |byte: u8| u64::from_le_bytes(*eight) ^ (ONES * u64::from(byte));
            // The lowest byte that is zero gets its top bit set, and no byte below it does.
            let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
            let found = zeros(zero_where(b'"')) | zeros(zero_where(b'\\'));
            if found != 0 {
                self.at += found.trailing_zeros() as usize / 8;
                return self.rest().first().copied();
            }
            self.at += 8;
        }
        self.at += self.rest().iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
        self.rest().first().copied()
    }
}
