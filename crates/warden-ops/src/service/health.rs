//! The service's health check, and advice for the user after an install.

use warden_core::Check;
use warden_host::process::own_uid;

use super::{Manager, Service};
use crate::service::control;

const INSTALL: &str = "session-warden install service";

impl Service<'_> {
    /// Whether lingering is off, so that the user's systemd instance and the service stop at
    /// logout.
    async fn lacks_lingering(&self) -> bool {
        let asked = ["show-user", &own_uid().to_string(), "--value", "--property=Linger"];
        !control(self.0, "loginctl", &asked).await.is_ok_and(|said| said.stdout.trim() == "yes")
    }

    /// Returns advice for the user after an install with `manager`, if there is any.
    pub async fn advice(&self, manager: Manager) -> Option<&'static str> {
        match manager {
            Manager::Systemd => self.lacks_lingering().await.then_some(
                "systemd stops your services when you log out. To keep this one running, and have it \
                 start at boot, run `loginctl enable-linger`.",
            ),
            Manager::Launchd => Some("launchd runs it while you are logged in."),
            Manager::Cron => Some("cron starts it within a minute, and again whenever it has ended."),
        }
    }

    /// Checks that the service is still set up as it was installed. Returns `None` if no service
    /// was installed.
    pub async fn check(&self) -> Option<Check> {
        let wanted = self.wanted()?;
        let name = format!("{:?}", wanted.manager).to_lowercase();
        Some(match self.repair(true).await {
            _ if !wanted.program.exists() => Check::fail(
                "service",
                format!("it runs {}, which is gone", wanted.program.display()),
                INSTALL,
            ),
            Err(error) => Check::fail("service", error.to_string(), INSTALL),
            Ok(lacking) if !lacking.is_empty() => {
                let finding = format!(
                    "its entry in {name} has changed since it was installed: {}",
                    lacking.join("; ")
                );
                Check::fail("service", finding, "session-warden doctor --fix")
            }
            Ok(_) if wanted.manager == Manager::Systemd && self.lacks_lingering().await => {
                Check::warn(
                    "service",
                    "systemd stops it when you log out",
                    "loginctl enable-linger",
                )
            }
            Ok(_) => Check::ok(
                "service",
                format!("its entry in {name} is unchanged since it was installed"),
            ),
        })
    }
}
