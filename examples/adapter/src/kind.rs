//! How the command line finds the logbook.

use std::sync::Arc;

use warden_core::{Discovery, KindInfo, KindSetting, Runtime, RuntimeKind, ValueType};

use crate::Logbook;

const FOLDER: KindSetting =
    KindSetting::new("logbook_folder", ValueType::Text, "The logbook's folder.")
        .with_default("~/logbook");

/// The logbook as a kind of runtime.
pub struct LogbookKind;

impl RuntimeKind for LogbookKind {
    fn info(&self) -> KindInfo {
        let mut info = KindInfo::new("logbook", "Logbook");
        info.folders = &[FOLDER.default];
        info.settings = &[FOLDER];
        info
    }

    fn discover(&self, discovery: &Discovery) -> Vec<Arc<dyn Runtime>> {
        match discovery.settings.path(FOLDER.key, &discovery.env) {
            Some(folder) if folder.is_dir() => vec![Arc::new(Logbook::new(folder))],
            _ => Vec::new(),
        }
    }
}
