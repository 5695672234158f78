//! The `Frontend`: what the command line supplies so that this crate need not print anything or
//! depend on an adapter.

use std::sync::Arc;

use warden_config::Catalog;
use warden_core::{HookCommand, KindInfo, RuntimeKind};
use warden_supervisor::{Builder, Progress};

use super::App;

/// What the command line supplies to the app: the kinds of runtime that the program is built with,
/// the names of its commands, and callbacks that show things to the user.
#[derive(Clone)]
pub struct Frontend {
    /// The supported kinds of runtime. A gateway comes before the runtimes that it can run.
    pub kinds: Arc<[&'static dyn RuntimeKind]>,
    /// Lists the names of the program's commands.
    pub commands: fn() -> Vec<String>,
    /// Shows the user a warning.
    pub warn: fn(&str),
    /// Shows the user a line of the log.
    pub echo: fn(&str),
    /// Makes a progress bar, which goes away when it is dropped.
    pub progress_bar: fn() -> Box<dyn FnMut(Progress)>,
    /// Registers the periodic jobs that use an adapter's concrete types, which this crate cannot
    /// name.
    pub add_jobs: fn(&App, Builder) -> Builder,
}

impl Frontend {
    /// The catalog of all settings, including those that the kinds of runtime declare.
    pub fn catalog(&self) -> Catalog {
        Catalog::new(self.kinds.iter().map(|kind| kind.info()))
    }

    /// The hook command called `name`, with the kind of runtime that has it.
    pub fn hook_named(&self, name: &str) -> Option<(&'static dyn RuntimeKind, HookCommand)> {
        self.kinds.iter().find_map(|kind| {
            let hook = kind.hooks()?.commands().iter().find(|hook| hook.name == name)?;
            Some((*kind, *hook))
        })
    }

    /// The description of each kind of runtime, in the order used in help and messages: the kinds
    /// that a person runs for themselves come before the gateways.
    pub fn kinds_by_use(&self) -> Vec<KindInfo> {
        let mut kinds: Vec<_> = self.kinds.iter().map(|kind| kind.info()).collect();
        kinds.sort_by_key(|kind| !kind.is_personal);
        kinds
    }
}
