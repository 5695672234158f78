//! Installing the hooks in a runtime, and checking them.

use std::path::{Path, PathBuf};

use warden_core::{Check, Result, Wiring, WiringContext};

use crate::Guard;

/// Installs or removes the hooks through the runtime's adapter, and updates the guard's own files
/// to match.
pub struct Installer {
    guard: Guard,
    runtime: Box<dyn Wiring>,
}

impl Guard {
    fn wiring_context(&self, program: PathBuf) -> WiringContext {
        let mut context = WiringContext::default();
        context.program = program;
        context.shell_name = self.program();
        context.backups = self.path("installed");
        context.is_enabled = self.settings.enabled;
        context
    }

    /// An installer for hooks that run `program`, or `None` if the runtime has nothing to install.
    pub fn installer(&self, program: PathBuf) -> Option<Installer> {
        let runtime = self.sessions.wiring(&self.wiring_context(program))?;
        Some(Installer { guard: self.clone(), runtime })
    }

    /// Makes the status line of `program` visible in the project around `folder`, whose own status
    /// line would hide it. Returns a sentence for each change.
    pub fn wire_project(
        &self,
        program: PathBuf,
        folder: &Path,
        dry_run: bool,
    ) -> Result<Vec<String>> {
        self.sessions.wire_project(&self.wiring_context(program), folder, dry_run)
    }

    /// Checks that the runtime would run our hooks and status line. If a `project` is given, it is
    /// also reported when no hooks are installed.
    pub fn wiring_checks(&self, project: Option<&Path>) -> Vec<Check> {
        self.sessions.checks(&self.wiring_context(PathBuf::new()), project)
    }
}

impl Installer {
    /// Whether a setting can let these hooks block a session.
    pub fn can_block(&self) -> bool {
        !self.guard.sessions.is_only_observed()
    }
}

impl Wiring for Installer {
    fn install(&self, dry_run: bool) -> Result<Vec<String>> {
        let mut changes = self.runtime.install(dry_run)?;
        changes.extend(self.guard.upgrade_checkpoints(dry_run)?);
        Ok(changes)
    }

    fn uninstall(&self, dry_run: bool) -> Result<Vec<String>> {
        let mut changes = self.runtime.uninstall(dry_run)?;
        changes.extend(self.guard.upgrade_checkpoints(dry_run)?);
        if !dry_run {
            self.guard.unhook_sessions()?;
        }
        Ok(changes)
    }

    fn advice(&self) -> Vec<String> {
        self.runtime.advice()
    }
}
