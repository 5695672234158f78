use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::app::App;
use crate::output::{Done, say, say_json, warn};

pub fn run(app: &App, count: usize, follow: bool, json: bool) -> Done {
    let log = &app.settings.log;
    let lines = log.tail(count)?;
    if json && !follow {
        return say_json(&json!({"path": log.path, "lines": lines}));
    } else if !log.path.exists() {
        warn(&format!("nothing has been logged to {} yet", log.path.display()));
    }
    let print = |line: &str| if json { say(&json!({"line": line}).to_string()) } else { say(line) };
    lines.iter().try_for_each(|line| print(line))?;
    if follow { keep_printing(&log.path, print) } else { Ok(()) }
}

fn keep_printing(path: &Path, print: impl Fn(&str) -> Done) -> Done {
    let open = || File::open(path).ok().map(BufReader::new);
    let (mut reader, mut line) = (open(), Vec::new());
    reader.as_mut().map(|reader| reader.seek(SeekFrom::End(0))).transpose()?;
    loop {
        let current = path.metadata().map(|file| file.ino()).ok();
        while let Some(reader) = &mut reader
            && reader.read_until(b'\n', &mut line)? > 0
            && line.ends_with(b"\n")
        {
            print(String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end())?;
        }
        // The log has been rolled over, or has only now been created.
        if current
            != reader
                .as_ref()
                .and_then(|reader| reader.get_ref().metadata().ok())
                .map(|file| file.ino())
        {
            reader = open();
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}
