//! The gateway's own recurring jobs.

use std::time::Duration;

use rusqlite::{Connection, OpenFlags};
use serde_json::Value;
use warden_core::time::roughly;
use warden_core::{Error, Recurring, Result, Timestamp};

use crate::OpenClaw;

type Row = (String, String, Option<String>, String, String);

fn recurring((id, name, agent, job, state): Row, columns: Value) -> Option<Recurring> {
    let [job, state] =
        [job, state].map(|json| serde_json::from_str::<Value>(&json).unwrap_or_default());
    let every = job["schedule"]["everyMs"]
        .as_u64()
        .map(|millis| format!("every {}", roughly(Duration::from_millis(millis))));
    // A job that runs only once has neither an interval nor a cron expression, and is skipped.
    let cadence = every.or(job["schedule"]["expr"].as_str().map(Into::into))?;
    let field = |key: &str| {
        Some(&state[key]).filter(|value| !value.is_null()).unwrap_or(&columns[key]).clone()
    };
    let time = |key| Timestamp::from_millisecond(field(key).as_i64()?).ok();
    let mut found = Recurring::new(if name.is_empty() { id } else { name }, cadence);
    found.last = time("lastRunAtMs");
    found.next = time("nextRunAtMs");
    found.agent = agent;
    found.has_failed = field("lastRunStatus") == "error";
    Some(found)
}

impl OpenClaw {
    pub(crate) fn cron_jobs(&self) -> Result<Vec<Recurring>> {
        let path = self.0.home.state.join("state/openclaw.sqlite");
        let read = || {
            let db = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            if !db.table_exists(None, "cron_jobs")? {
                return Ok(Vec::new());
            }
            let mut select = db.prepare("SELECT job_id, name, agent_id, job_json, state_json, * FROM cron_jobs WHERE enabled")?;
            let jobs = select.query_map([], |row| {
                // The older gateway keeps a job's state in columns.
                let number = |column: &str| row.get::<_, i64>(column).ok();
                let columns = serde_json::json!({
                    "lastRunAtMs": number("last_run_at_ms"),
                    "nextRunAtMs": number("next_run_at_ms"),
                    "lastRunStatus": row.get::<_, String>("last_run_status").ok(),
                });
                Ok(recurring(row.try_into()?, columns))
            })?;
            jobs.filter_map(rusqlite::Result::transpose).collect::<rusqlite::Result<_>>()
        };
        if path.exists() {
            read()
                .map_err(|error| Error::caused_by(warden_core::ErrorKind::Invalid, error).at(&path))
        } else {
            Ok(Vec::new())
        }
    }
}
