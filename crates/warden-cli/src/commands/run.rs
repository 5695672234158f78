use tokio::signal::unix::{SignalKind, signal};
use warden_supervisor::Scan;

use crate::app::App;
use crate::logging;
use crate::output::Done;

pub async fn run(app: App) -> Done {
    app.ensure_runtime()?;
    let (mut term, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! {
            _ = term.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    logging::start((!app.is_dry()).then(|| app.settings.log.clone()), true);
    if app.is_dry() {
        return tokio::select! {
            () = stop => Ok(()),
            failed = watch(&app) => failed,
        };
    }
    let supervisor = app.supervisor()?;
    tracing::info!("START session-warden {} pid={}", env!("CARGO_PKG_VERSION"), std::process::id());
    supervisor.run(stop).await?;
    tracing::info!("STOP");
    Ok(())
}

/// Logs what would be done, whenever that changes.
async fn watch(app: &App) -> Done {
    let (observer, mut before) = (app.observer()?, None);
    loop {
        let mut scan = Scan::default();
        scan.survey = observer.survey().await?;
        let verdicts =
            scan.survey.chats.iter().map(|chat| std::mem::discriminant(&chat.decision.verdict));
        let now = Some((verdicts.collect::<Vec<_>>(), scan.survey.problems.clone()));
        if now != before {
            scan.survey
                .problems
                .iter()
                .for_each(|problem| tracing::error!("ERROR {}", problem.message));
            tracing::info!("DRY-RUN watching {} chats", scan.survey.chats.len());
            super::scan::lines(&scan, true)
                .iter()
                .for_each(|line| tracing::info!("DRY-RUN {line}"));
        }
        before = now;
        tokio::time::sleep(app.settings.config.supervisor.poll_interval).await;
    }
}
