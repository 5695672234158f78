//! The parts of the bash tool that are retired only by a program that has their commands.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use adapter_openclaw::OpenClawKind;
use warden_config::{Catalog, Folders, Setup};
use warden_core::{Discovery, Env, Result, RuntimeKind, async_trait};
use warden_ops::migrate::{self, Migration};
use warden_supervisor::{Job, Plan, Supervisor, Timing};
use warden_tests::{JSON, Scratch};

struct Reflect;

#[async_trait]
impl Job for Reflect {
    fn plan(&self) -> Plan {
        let mut plan = Plan::new("reflect", Timing::Daily(4, 10), Duration::from_secs(1));
        plan.needs_consent = true;
        plan
    }

    async fn run(&self, _: &Supervisor) -> Result<String> {
        Ok(String::new())
    }
}

#[tokio::test]
async fn a_scheduled_job_is_enabled_and_a_plugin_turned_off_once_there_is_a_command_for_it() {
    let home = Scratch::with_openclaw(JSON, "later");
    home.script("bin/systemctl", "");
    home.write(".openclaw/extensions/fleet-rate-guard/index.js", "");
    let units = home.join(".config/systemd/user");
    home.write(units.join("reflect.service"), "ExecStart=%h/session-warden/bin/reflect.sh");
    home.write(units.join("nightly.timer"), "Unit=reflect.service");
    home.write(units.join("timers.target.wants/nightly.timer"), "");
    let folder = home.path().display().to_string();
    let path = home.join("bin").display().to_string();
    let env = Env::from_iter([("HOME", folder), ("PATH", path)]);
    let folders = Folders::of(&env).unwrap();
    let settings =
        warden_config::load(&Catalog::new([OpenClawKind.info()]), &folders, &env, None).unwrap();
    let mut setup = Setup {
        folders,
        settings,
        program: "/bin/warden".into(),
        commands: Vec::new(),
        plan_limits: std::sync::Arc::new(|_| Vec::new()),
    };
    let mut discovery = Discovery::new(env, home.join("state"));
    discovery.is_offline = true;
    let gateway = OpenClawKind::installations(&discovery).remove(0);
    let supervisor = Supervisor::builder().runtime(gateway).job(Reflect).build().unwrap();
    let plugin = || {
        warden_tests::json_in(&home.join(".openclaw/openclaw.json"))["plugins"]["entries"]["fleet-rate-guard"].clone()
    };

    let notes = Migration::plan(&setup, &supervisor, false).await.unwrap().notes.join("\n");
    assert!(
        notes.contains("reflect.sh stays scheduled") && notes.contains("fleet-rate-guard stays on")
    );

    setup.commands = vec!["reflect".into(), "rate-guard".into()];
    let migration = Migration::plan(&setup, &supervisor, false).await.unwrap();
    migration.apply(&setup, &supervisor).await.unwrap();
    assert_eq!(home.read(".config/session-warden/config.toml"), "jobs_enabled = [\"reflect\"]\n");
    assert!(plugin()["enabled"] == false && !units.join("nightly.timer").exists());

    migrate::undo(&setup, &supervisor).await.unwrap();
    assert!(plugin()["enabled"] == true && units.join("nightly.timer").exists());
}
