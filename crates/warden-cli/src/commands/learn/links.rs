//! The `backfill-links` command, which links GBrain's old session pages to agents and entities.

use serde_json::json;
use warden_app::App;
use warden_core::{Error, ErrorKind};

use crate::output::{Done, say, say_json};

pub async fn backfill(app: &App, json: bool) -> Done {
    let missing = || {
        Error::new(ErrorKind::NotFound, "no GBrain is set up").remedy(
            "It needs `gbrain` on PATH, `gbrain init`, and `session-warden config set gbrain on`",
        )
    };
    let gbrain = app.gbrain().ok_or_else(missing)?;
    let mut linked = Vec::new();
    let verb = if app.is_dry() { "would link" } else { "linked" };
    let on_page = |page: &warden_core::Page| {
        let targets: Vec<_> = page.links.iter().map(|(_, to)| to.as_str()).collect();
        let _ = (!json).then(|| say(&format!("{verb}: {} to {}", page.slug, targets.join(", "))));
        linked.push(json!({"slug": page.slug, "links": targets}));
    };
    gbrain.backfill_links(app.is_dry(), on_page).await?;
    match json {
        true => say_json(&json!({"pages": linked, "dryRun": app.is_dry()})),
        false => say(&format!("Session pages: {}", linked.len())),
    }
}
