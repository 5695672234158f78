//! Asks the runtimes what people call their chats.

use std::sync::Arc;

use warden_core::text::one_line;
use warden_core::{ChatName, Runtime, RuntimeId, SessionKey};
use warden_extract::redact;

use super::{Base, ChatId};

/// The most characters in one part of a name.
const LONGEST_PART: usize = 80;

/// The names of `chats`, in the same order. Each part of a name is one short line that is safe to
/// print, with its secrets masked. A chat that no runtime knows is named by its key. It blocks.
pub fn name_chats<'a>(
    runtimes: &[Arc<dyn Runtime>],
    chats: impl IntoIterator<Item = (&'a RuntimeId, &'a SessionKey)>,
) -> Vec<ChatName> {
    let mut names: Vec<_> = chats.into_iter().map(|(id, key)| ChatName::new(id, key)).collect();
    for runtime in runtimes {
        let places: Vec<_> =
            (0..names.len()).filter(|at| names[*at].runtime == *runtime.id()).collect();
        let mut own: Vec<_> = places.iter().map(|at| names[*at].clone()).collect();
        if !own.is_empty() {
            runtime.fill_in_names(&mut own);
        }
        places.into_iter().zip(own).for_each(|(at, name)| names[at] = cleaned(name));
    }
    names
}

fn cleaned(mut name: ChatName) -> ChatName {
    let ChatName { project, branch, title, last_request, pane, service, .. } = &mut name;
    for part in [project, branch, title, last_request, pane, service] {
        let line = part.as_ref().map(|text| one_line(&redact(text), LONGEST_PART));
        *part = line.filter(|line| !line.is_empty());
    }
    name
}

impl Base {
    /// What people call `chat`.
    pub fn name_of(&self, chat: &ChatId) -> ChatName {
        name_chats(self.runtimes(), [(&chat.runtime, &chat.key)]).remove(0)
    }
}
