//! What comes on standard input.

use std::io::{self, Read};

use warden_core::{Error, Result};

/// The most that `note` and `health` read.
const LARGEST_PAYLOAD: u64 = 16 << 20;
/// Of an input that is too long, this much more is read and dropped.
const MOST_DROPPED: u64 = 256 << 20;

/// All of it, without a byte-order mark.
pub fn read() -> Result<Vec<u8>> {
    read_at_most(LARGEST_PAYLOAD)
}

pub fn read_at_most(most: u64) -> Result<Vec<u8>> {
    let mut stdin = io::stdin().lock();
    let mut input = Vec::with_capacity(8192);
    let name = "standard input".as_ref();
    let read = stdin.by_ref().take(most + 1).read_to_end(&mut input);
    if read.map_err(|error| Error::io("read", name, &error))? as u64 > most {
        // The writer should not find its pipe broken.
        let _ = io::copy(&mut stdin.take(MOST_DROPPED), &mut io::sink());
        return Err(Error::invalid(name, format!("it is larger than {} MiB", most >> 20)));
    }
    input.drain(..if input.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 });
    Ok(input)
}
