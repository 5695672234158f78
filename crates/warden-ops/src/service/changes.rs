use warden_config::Setup;
use warden_core::Result;

use super::definitions::CRON_TAG;
use crate::crontab::{self, Crontab};
use crate::service::control;

/// Makes changes and lists them, or in a dry run only lists them.
pub struct Changes<'a> {
    pub setup: &'a Setup,
    pub dry_run: bool,
    pub made: Vec<String>,
}

impl Changes<'_> {
    pub async fn make<T>(
        &mut self,
        what: String,
        change: impl Future<Output = Result<T>>,
    ) -> Result<()> {
        if !self.dry_run {
            change.await?;
        }
        self.made.push(what);
        Ok(())
    }

    pub async fn run(&mut self, program: &str, words: &[&str]) -> Result<()> {
        self.make(format!("run {program} {}", words.join(" ")), control(self.setup, program, words))
            .await
    }

    /// Makes `wanted` the service's only line in the crontab, or with `None` removes the service's
    /// line.
    pub async fn set_cron_line(
        &mut self,
        crontab: &Crontab<'_>,
        wanted: Option<String>,
    ) -> Result<()> {
        let (ours, rest) = crontab::split(&crontab.read().await?, |line| line.ends_with(CRON_TAG));
        match wanted {
            _ if ours.iter().map(Vec::as_slice).eq(wanted.as_deref().map(str::as_bytes)) => Ok(()),
            Some(line) => {
                let new = crontab::with_line(rest, line.as_bytes());
                self.make(format!("add to the crontab: {line}"), crontab.write(new)).await
            }
            None => self.make("take our line out of the crontab".into(), crontab.write(rest)).await,
        }
    }
}
