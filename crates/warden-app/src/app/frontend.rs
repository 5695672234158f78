//! What the command line gives to this crate.

use std::sync::Arc;

use warden_config::Catalog;
use warden_core::{KindInfo, RuntimeKind};
use warden_supervisor::{Builder, Progress};

use super::App;

/// The runtimes that a program is built with, its commands, and its ways to reach the person.
#[derive(Clone)]
pub struct Frontend {
    /// The kinds of runtime, gateways first.
    pub kinds: Arc<[&'static dyn RuntimeKind]>,
    /// Lists the names of the program's commands.
    pub commands: fn() -> Vec<String>,
    /// Shows a warning.
    pub warn: fn(&str),
    /// Shows a line of the log.
    pub echo: fn(&str),
    /// Makes a progress bar, which goes away when it is dropped.
    pub progress_bar: fn() -> Box<dyn FnMut(Progress)>,
    /// Adds the jobs that need an adapter's own type.
    pub add_jobs: fn(&App, Builder) -> Builder,
}

impl Frontend {
    /// Every setting that the program has.
    pub fn catalog(&self) -> Catalog {
        Catalog::new(self.kinds.iter().map(|kind| kind.info()))
    }

    /// The facts about the kinds, in the order for a person to read: their own tools first.
    pub fn kinds_by_use(&self) -> Vec<KindInfo> {
        let mut kinds: Vec<_> = self.kinds.iter().map(|kind| kind.info()).collect();
        kinds.sort_by_key(|kind| !kind.is_personal);
        kinds
    }
}
