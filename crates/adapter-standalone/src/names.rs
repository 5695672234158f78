//! Names Claude Code's sessions by their project, branch, title and tmux pane.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use warden_core::ChatName;
use warden_extract::claude::Registered;
use warden_host::files;
use warden_host::git::project_name;

use crate::Standalone;
use crate::sessions::id_of;
use crate::tmux::pane_addresses;

impl Standalone {
    pub(crate) fn name_sessions(&self, names: &mut [ChatName]) {
        // A session that we have rotated keeps its first id as its key.
        let with_its_key = |(id, open): (String, Registered)| {
            (self.rotating.as_ref().and_then(|own| own.chat_of(&open)).unwrap_or(id), open)
        };
        let open: HashMap<_, _> = self.open_sessions().into_iter().map(with_its_key).collect();
        let in_tmux = names
            .iter()
            .filter_map(|name| open.get(&name.key.channel))
            .filter(|open| open.tmux.is_some());
        let pids: Vec<_> = in_tmux.map(|open| open.pid).collect();
        let mut panes = pane_addresses(&pids, &*self.processes, &self.env);
        let all = self.transcripts(None, &mut Vec::new());
        let mut copies = HashMap::<&str, Vec<&PathBuf>>::new();
        for path in &all {
            copies.entry(id_of(path).unwrap_or_default()).or_default().push(path);
        }

        for name in names {
            let open = open.get(&name.key.channel);
            let id = open.map_or(&name.key.channel, |open| &open.session_id);
            let newest =
                copies.get(&**id).into_iter().flatten().max_by_key(|path| files::modified(path));
            let ends = newest.and_then(|path| self.ends_cache.get(path).ok()).unwrap_or_default();
            let folder = ends.setting.cwd.as_ref().or(open.and_then(|open| open.cwd.as_ref()));
            name.project = folder.map(|folder| project_name(Path::new(folder), self.env.home()));
            name.branch = ends.branch;
            name.title = ends.title;
            name.last_request = ends.turn.last_request;
            // The registry names the pane by tmux's internal ids, which people do not see.
            name.pane = open.and_then(|open| panes.remove(&open.pid).or(open.tmux.clone()));
        }
    }
}
