//! Where OpenCode keeps its sessions, and what state they are in.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use adapter_common::{Header, Homes, Latest, Tool, Transcript, process_since, read_anew};
use jsonc_parser::ParseOptions;
use serde_json::Value;
use warden_core::{
    Cursor, Env, Error, EventSink, Liveness, Result, Wants, WindowSource, Wiring, WiringContext,
};
use warden_extract::content::{Raw, parse};
use warden_host::files::{self, Stamper};
use warden_host::process::Process;

use crate::database::Database;
use crate::plugin::Installer;
use crate::{HOMES, OpenCodeKind, config_folder};

/// How many of a session's last messages are read in full for its state.
const LAST_MESSAGES: usize = 8;

/// The databases in the account's folder `home`. A preview build has one of its own.
fn databases(env: &Env, home: &Path) -> Vec<PathBuf> {
    let named = env.get("OPENCODE_DB").filter(|_| HOMES.current(env).folder == home);
    let is_database = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("opencode") && name.ends_with(".db")
    };
    let usual = files::list(home).unwrap_or_default().into_iter().filter(is_database);
    named
        .map(|name| home.join(name))
        .into_iter()
        .chain(usual)
        .filter(|path| path.is_file())
        .collect()
}

/// The transcript of `session` in the account that `env` selects, unless it is a subagent's.
pub fn transcript_of(env: &Env, session: &str) -> Option<PathBuf> {
    let paths = databases(env, &HOMES.current(env).folder);
    let found =
        paths.iter().find_map(|path| Database::open(path).ok()?.transcript(session).ok())?;
    found.header?.parent.is_none().then_some(found.path)
}

/// The context window that the settings file at `path` gives `model`.
fn configured_window(path: &Path, provider: &str, model: &str) -> Option<u64> {
    let text = files::read_text(path).ok()??;
    let file: Value = jsonc_parser::parse_to_serde_value(&text, &ParseOptions::default()).ok()?;
    file["provider"][provider]["models"][model]["limit"]["context"]
        .as_u64()
        .filter(|size| *size > 0)
}

/// The context window of `model` in OpenCode's own table of models.
fn listed_window(env: &Env, provider: &str, model: &str) -> Option<u64> {
    let cache = env.path("XDG_CACHE_HOME").unwrap_or_else(|| env.expand("~/.cache"));
    let table = files::read(&cache.join("opencode/models.json")).ok()??;
    // The table has megabytes, so only the provider's part is parsed.
    let providers: HashMap<&str, Raw<'_>> = serde_json::from_slice(&table).ok()?;
    parse::<Value>(*providers.get(provider)?)?["models"][model]["limit"]["context"].as_u64()
}

impl Tool for OpenCodeKind {
    fn homes(&self) -> Homes {
        HOMES
    }

    fn session_variable(&self) -> &'static str {
        "OPENCODE_SESSION_ID"
    }

    fn transcripts(&self, env: &Env, home: &Path, faults: &mut Vec<Error>) -> Vec<Transcript> {
        let mut all = Vec::new();
        for path in databases(env, home) {
            let listed = Database::open(&path).and_then(|database| {
                faults.extend(database.ensure_known_format().err());
                database.transcripts(None)
            });
            all.extend(listed.map_err(|fault| faults.push(fault)).unwrap_or_default());
        }
        all
    }

    fn add_to_stamp(&self, env: &Env, home: &Path, stamper: &mut Stamper) {
        for path in databases(env, home) {
            stamper.add_file(&path);
            stamper.add_file(format!("{}-wal", path.display()).as_ref());
        }
    }

    fn header(&self, path: &Path) -> Result<Header> {
        let (database, id) = Database::of(path)?;
        Ok(database.transcript(id)?.header.unwrap_or_default())
    }

    fn latest(&self, path: &Path) -> Result<Latest> {
        let (database, id) = Database::of(path)?;
        let mut latest = Latest { title: Some(database.session(id)?.title), ..Latest::default() };
        database.messages(id, LAST_MESSAGES, &mut |message| {
            message.read(&mut latest.turn);
            latest.provider =
                message.data["providerID"].as_str().map(Into::into).or(latest.provider.take());
        })?;
        Ok(latest)
    }

    fn read(
        &self,
        path: &Path,
        from: &Cursor,
        _deadline: Option<Instant>,
        sink: &mut dyn EventSink,
    ) -> Result<Cursor> {
        let (database, id) = Database::of(path)?;
        let parts_of = if sink.wants() == Wants::USAGE { 0 } else { usize::MAX };
        read_anew(&database.transcript(id)?.stamp, from, sink, |sink| {
            database.messages(id, parts_of, &mut |message| message.read(sink))
        })
    }

    fn export(&self, path: &Path, to: &mut dyn Write) -> Result<()> {
        let (database, id) = Database::of(path)?;
        let mut written = Ok(());
        database.messages(id, usize::MAX, &mut |message| {
            if written.is_ok() {
                written = to.write_all(&files::to_json(&message)).and_then(|()| writeln!(to));
            }
        })?;
        written.map_err(|error| Error::io("archive", path, &error))
    }

    fn process(&self, transcript: &Transcript, header: &Header, has_open_turn: bool) -> Liveness {
        // A server works in any folder.
        let serves = |word: &String| matches!(word.as_str(), "serve" | "web" | "acp");
        let is_its = |process: &Process| {
            process.cwd == header.folder || process.identity.cmdline.iter().any(serves)
        };
        if has_open_turn {
            process_since(transcript, &["opencode", ".opencode"], is_its)
        } else {
            Liveness::Gone
        }
    }

    fn window(
        &self,
        env: &Env,
        folder: Option<&Path>,
        latest: &Latest,
    ) -> Option<(u64, WindowSource)> {
        let provider = latest.provider.as_deref()?;
        let (model, _) = latest.turn.last_call.as_ref()?;
        let model = model.strip_prefix(&format!("{provider}/")).unwrap_or(model);
        let folders = folder.map(Path::to_owned).into_iter().chain([config_folder(env)]);
        let mut settings = folders
            .flat_map(|folder| ["opencode.jsonc", "opencode.json"].map(|name| folder.join(name)));
        let configured = settings.find_map(|path| configured_window(&path, provider, model));
        let configured = configured.map(|window| (window, WindowSource::Configured));
        configured.or_else(|| Some((listed_window(env, provider, model)?, WindowSource::Table)))
    }

    fn compactions(&self, path: &Path) -> u64 {
        Database::of(path).and_then(|(database, id)| database.compactions(id)).unwrap_or(0)
    }

    fn wiring(&self, env: &Env, _homes: Vec<PathBuf>, context: &WiringContext) -> Box<dyn Wiring> {
        Box::new(Installer::new(env, context))
    }
}
