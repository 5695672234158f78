//! Reads standard input, with a limit on its size.

use std::io::{self, Read};

use warden_core::{Error, Result};

/// The most bytes that `note` and `health` read from standard input.
const LARGEST_PAYLOAD: u64 = 16 << 20;
/// The most extra bytes that are read and discarded when the input is over its limit.
const MOST_DROPPED: u64 = 256 << 20;

/// Reads all of standard input, up to `LARGEST_PAYLOAD`, and strips a UTF-8 byte-order mark.
pub fn read() -> Result<Vec<u8>> {
    read_at_most(LARGEST_PAYLOAD)
}

pub fn read_at_most(most: u64) -> Result<Vec<u8>> {
    let mut stdin = io::stdin().lock();
    let mut input = Vec::with_capacity(8192);
    let name = "standard input".as_ref();
    let read = stdin.by_ref().take(most + 1).read_to_end(&mut input);
    if read.map_err(|error| Error::io("read", name, &error))? as u64 > most {
        // Drain the rest of the input, so that the writer does not get a broken pipe.
        let _ = io::copy(&mut stdin.take(MOST_DROPPED), &mut io::sink());
        return Err(Error::invalid(name, format!("it is larger than {} MiB", most >> 20)));
    }
    input.drain(..if input.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 });
    Ok(input)
}
