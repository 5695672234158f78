//! Constructs the components, lowest layer first, and gives each the components that it calls.

use std::sync::{Arc, OnceLock};

use tokio::sync::Semaphore;
use warden_core::Result;

use super::{Builder, Job};
use crate::alerts::Alerts;
use crate::archives::Archives;
use crate::base::Base;
use crate::budgets::Budgets;
use crate::cleanup::Cleanup;
use crate::gateways::Gateways;
use crate::handoffs::Handoffs;
use crate::incidents::Incidents;
use crate::jobs::Jobs;
use crate::judge::Judge;
use crate::ledger::Ledger;
use crate::loops::Loops;
use crate::maintenance::Maintenance;
use crate::memory::MemoryFiles;
use crate::outbox::Outbox;
use crate::pages::Pages;
use crate::polling::Polling;
use crate::reader::Reader;
use crate::recall::Recall;
use crate::rotator::Rotator;
use crate::summarizer::Summarizer;
use crate::surveyor::Surveyor;
use crate::switcher::Switcher;
use crate::wakes::Wakes;

/// The most model calls that run at once, apart from those of jobs. Each call may start a whole
/// coding agent process.
const MODEL_CALLS_AT_ONCE: usize = 2;
/// How many tasks may maintain chats at once. With two, one long task does not hold up a new chat.
const MAINTENANCE_ROUNDS: usize = 2;

/// The components that the public methods of `Supervisor` delegate to.
pub struct Components {
    pub loops: Arc<Loops>,
    pub switcher: Arc<Switcher>,
    pub rotator: Arc<Rotator>,
    pub surveyor: Arc<Surveyor>,
    pub budgets: Arc<Budgets>,
    pub maintenance: Arc<Maintenance>,
    pub cleanup: Arc<Cleanup>,
    pub judge: Arc<Judge>,
    pub jobs: Arc<Jobs>,
    pub memory: Arc<MemoryFiles>,
    pub summarizer: Arc<Summarizer>,
    pub recall: Arc<Recall>,
    pub pages: Arc<Pages>,
    pub alerts: Arc<Alerts>,
    pub archives: Arc<Archives>,
    pub ledger: Arc<Ledger>,
    pub base: Arc<Base>,
    pub registered_jobs: Vec<Arc<dyn Job>>,
}

impl Components {
    pub fn assemble(builder: Builder) -> Result<Self> {
        let permits = |count| Arc::new(Semaphore::new(count));
        let base = Arc::new(Base::open(builder.base)?);
        let polling = Arc::new(Polling::default());
        let outbox = Arc::new(Outbox { base: base.clone() });
        let reader = Arc::new(Reader { base: base.clone() });
        let ledger =
            Arc::new(Ledger { base: base.clone(), store: OnceLock::new(), prices: builder.prices });
        let archives = Arc::new(Archives { base: base.clone() });
        let alerts = Arc::new(Alerts {
            base: base.clone(),
            outbox: outbox.clone(),
            notifiers: builder.notifiers,
        });
        let handoffs = Arc::new(Handoffs {
            base: base.clone(),
            reader: reader.clone(),
            hooked: builder.hooked,
        });
        let pages = Arc::new(Pages {
            base: base.clone(),
            reader: reader.clone(),
            stores: builder.knowledge,
        });
        let recall = Arc::new(Recall { base: base.clone(), archives: archives.clone() });
        let summarizer = Arc::new(Summarizer {
            base: base.clone(),
            reader: reader.clone(),
            handoffs: handoffs.clone(),
            model: builder.model,
            asks_chats_models: builder.asks_chats_models,
            model_calls: permits(MODEL_CALLS_AT_ONCE),
            job_calls: permits(1),
        });
        let gateways = Arc::new(Gateways { base: base.clone(), alerts: alerts.clone() });
        let memory = Arc::new(MemoryFiles { base: base.clone(), alerts: alerts.clone() });
        let jobs = Arc::new(Jobs { base: base.clone(), alerts: alerts.clone() });
        let judge = Arc::new(Judge {
            base: base.clone(),
            reader: reader.clone(),
            handoffs: handoffs.clone(),
            summarizer: summarizer.clone(),
        });
        let cleanup = Arc::new(Cleanup {
            base: base.clone(),
            ledger: ledger.clone(),
            archives: archives.clone(),
            alerts: alerts.clone(),
            pages: pages.clone(),
            recall: recall.clone(),
            memory: memory.clone(),
        });
        let wakes = Arc::new(Wakes {
            base: base.clone(),
            outbox: outbox.clone(),
            alerts: alerts.clone(),
            gateways: gateways.clone(),
            judge: judge.clone(),
        });
        let incidents = Arc::new(Incidents {
            base: base.clone(),
            alerts: alerts.clone(),
            judge: judge.clone(),
        });
        let maintenance = Arc::new(Maintenance {
            base: base.clone(),
            reader: reader.clone(),
            alerts: alerts.clone(),
            handoffs: handoffs.clone(),
            pages: pages.clone(),
            summarizer: summarizer.clone(),
            memory: memory.clone(),
            judge: judge.clone(),
        });
        let budgets = Arc::new(Budgets {
            base: base.clone(),
            polling: polling.clone(),
            reader: reader.clone(),
            ledger: ledger.clone(),
            alerts: alerts.clone(),
            handoffs: handoffs.clone(),
            wakes: wakes.clone(),
            hosts: builder.hosts,
            plans: builder.plans,
            metered: Arc::default(),
        });
        let surveyor = Arc::new(Surveyor {
            base: base.clone(),
            polling: polling.clone(),
            judge: judge.clone(),
            incidents: incidents.clone(),
            budgets: budgets.clone(),
            idle: Arc::default(),
            surveying: Arc::default(),
        });
        let rotator = Arc::new(Rotator {
            base: base.clone(),
            outbox: outbox.clone(),
            reader: reader.clone(),
            alerts: alerts.clone(),
            handoffs: handoffs.clone(),
            pages: pages.clone(),
            summarizer: summarizer.clone(),
            gateways: gateways.clone(),
            memory: memory.clone(),
            judge: judge.clone(),
            maintenance: maintenance.clone(),
            chat_services: builder.chat_services.into(),
            env: builder.env.into(),
            on_step: builder.on_step,
        });
        let switcher = Arc::new(Switcher {
            base: base.clone(),
            alerts: alerts.clone(),
            pages: pages.clone(),
            gateways: gateways.clone(),
            memory: memory.clone(),
            wakes: wakes.clone(),
            maintenance: maintenance.clone(),
        });
        let loops = Arc::new(Loops {
            base: base.clone(),
            polling: polling.clone(),
            ledger: ledger.clone(),
            alerts: alerts.clone(),
            pages: pages.clone(),
            gateways: gateways.clone(),
            memory: memory.clone(),
            jobs: jobs.clone(),
            wakes: wakes.clone(),
            incidents: incidents.clone(),
            maintenance: maintenance.clone(),
            budgets: budgets.clone(),
            surveyor: surveyor.clone(),
            rotator: rotator.clone(),
            maintenance_rounds: permits(MAINTENANCE_ROUNDS),
        });
        Ok(Self {
            loops,
            switcher,
            rotator,
            surveyor,
            budgets,
            maintenance,
            cleanup,
            judge,
            jobs,
            memory,
            summarizer,
            recall,
            pages,
            alerts,
            archives,
            ledger,
            base,
            registered_jobs: builder.jobs,
        })
    }
}
