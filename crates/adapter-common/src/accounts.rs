//! Finds the accounts of a tool, which are its config folders.

use std::ffi::OsStr;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use warden_core::text::safe_name;
use warden_core::{Account, Env, KindSettings};

/// Words that mark a folder as a copy of an account, and not as an account that is in use.
const COPIES: [&str; 8] = ["backup", "backups", "bak", "bk", "old", "copy", "orig", "original"];

/// Whether a folder's name with this `ending` is that of a copy: it has such a word, or a date.
fn is_copy(ending: &str) -> bool {
    let ending = ending.to_lowercase();
    ending.split(|c: char| !c.is_alphabetic()).any(|word| COPIES.contains(&word))
        || ending.matches(char::is_numeric).count() >= 6
}

/// Where a tool keeps its accounts.
#[derive(Clone, Copy)]
pub struct Homes {
    /// The environment variable that selects an account.
    pub variable: &'static str,
    /// The folder that the tool assumes when the variable is unset.
    pub usual: &'static str,
    /// The tool's own folder below the one that the variable names. It may be empty.
    pub below: &'static str,
    /// The setting in which a person names further folders.
    pub setting: &'static str,
    /// What a folder such as `~/.codex-work` must contain to count as an account. If this is
    /// empty, no such folder is searched for.
    pub proof: &'static str,
}

impl Homes {
    /// The account that `env` selects. Its folder may not exist.
    pub fn current(&self, env: &Env) -> Account {
        self.account(env, env.path(self.variable))
    }

    /// The account that `env` selects, followed by the usual one, those beside it and those that
    /// the settings name.
    pub fn accounts(&self, env: &Env, settings: &KindSettings) -> Vec<Account> {
        let usual = Some(self.account(env, None)).filter(|usual| usual.folder.is_dir());
        let named = settings.list(self.setting).iter().map(|path| env.expand(path));
        let others = self.beside_the_usual(env).into_iter().chain(named);
        let others = others.map(|path| self.account(env, Some(path)));
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut all = vec![self.current(env)];
        for mut account in usual.into_iter().chain(others) {
            if all.iter().any(|known| {
                known.folder == account.folder || real(&known.folder) == real(&account.folder)
            }) {
                continue;
            } else if all.iter().any(|known| known.name == account.name) {
                account.name = format!("{}{}", account.name, all.len() + 1);
            }
            all.push(account);
        }
        all
    }

    /// The folders of the accounts to read. A folder that a person has named is listed even if it
    /// is missing, so that the mistake is reported.
    pub fn folders(&self, env: &Env, settings: &KindSettings) -> Vec<PathBuf> {
        let named = settings.list(self.setting);
        let is_read = |account: &Account| {
            account.folder.is_dir()
                || named.iter().any(|path| account.selector == Some(env.expand(path)))
        };
        self.accounts(env, settings).into_iter().filter(is_read).map(|own| own.folder).collect()
    }

    /// The folders that are named like the usual one with an ending, such as `~/.codex-work`.
    pub fn beside_the_usual(&self, env: &Env) -> Vec<PathBuf> {
        let usual = env.expand(self.usual);
        let Some((parent, name)) =
            usual.parent().zip(usual.file_name()).filter(|_| !self.proof.is_empty())
        else {
            return Vec::new();
        };
        let is_account = |entry: &DirEntry| {
            let own = entry.file_name();
            let ending = own.to_str().and_then(|own| own.strip_prefix(name.to_str()?));

            ending.is_some_and(|ending| !ending.is_empty() && !is_copy(ending))
                && entry.path().join(self.proof).is_dir()
        };
        let entries = parent.read_dir().into_iter().flatten().flatten();
        let mut found: Vec<_> = entries.filter(is_account).map(|entry| entry.path()).collect();
        found.sort();
        found
    }

    /// The account that the variable selects when it has the value `selector`.
    pub fn account(&self, env: &Env, selector: Option<PathBuf>) -> Account {
        let usual = env.expand(self.usual);
        let root = selector.as_ref().unwrap_or(&usual);
        let folder = root.join(self.below).components().collect();
        if *root == usual {
            return Account::new("default", folder, selector);
        }
        // The name is the last part of the path that says more than which tool it is for.
        let tool = self.variable.split('_').next().unwrap_or_default().to_lowercase();
        let telling = |part: &OsStr| {
            let part = part.to_string_lossy();
            let rest = part.trim_start_matches('.').trim_start_matches(&tool);
            Some(safe_name(rest.trim_start_matches(['-', '_', '.'])))
                .filter(|name| !name.is_empty())
        };
        let name = root.iter().rev().find_map(telling).unwrap_or(tool.clone());
        Account::new(name, folder, selector)
    }
}
