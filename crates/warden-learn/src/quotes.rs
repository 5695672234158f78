//! Lists the learning loop's files that quote chats, for the code that deletes copies of chats.

use std::path::{Path, PathBuf};

use warden_core::Result;
use warden_core::text::safe_name;
use warden_host::files;

use crate::{Task, journal};

/// Returns the paths in the folder `state` that may quote the chats of these `agents`, or of any
/// agent if that is `None`. These are the samples that the fleet review showed its judge, and the
/// journals of all interrupted runs.
pub fn quoting_files(state: &Path, agents: Option<&[&str]>) -> Result<Vec<PathBuf>> {
    let is_sample = |path: &PathBuf| {
        let agent = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".sample.txt"));
        agent.is_some_and(|own| agents.is_none_or(|all| all.iter().any(|a| safe_name(a) == own)))
    };
    let samples = files::walk(&state.join(Task::Review.short_name()), 1).into_iter();
    Ok(samples.filter(is_sample).chain(files::list(&state.join(journal::FOLDER))?).collect())
}
