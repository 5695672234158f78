//! Installing the hooks in a runtime, and checking them.

use std::path::{Path, PathBuf};

use warden_core::{Check, Result, Wiring, WiringContext};

use crate::Guard;

/// Has the runtime install or remove the hooks, and brings our own files into line with that.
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

    /// The installer of hooks that run `program`, unless the runtime has nothing to install.
    pub fn installer(&self, program: PathBuf) -> Option<Installer> {
        let runtime = self.sessions.wiring(&self.wiring_context(program))?;
        Some(Installer { guard: self.clone(), runtime })
    }

    /// Makes the status line of `program` show in the project around `folder`, which has its own.
    pub fn wire_project(
        &self,
        program: PathBuf,
        folder: &Path,
        dry_run: bool,
    ) -> Result<Vec<String>> {
        self.sessions.wire_project(&self.wiring_context(program), folder, dry_run)
    }

    /// Checks that the runtime would run us. With a `project`, having no hooks is a finding.
    pub fn wiring_checks(&self, project: Option<&Path>) -> Vec<Check> {
        self.sessions.checks(&self.wiring_context(PathBuf::new()), project)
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
