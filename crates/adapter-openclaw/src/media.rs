//! The files that came with a message.

use std::path::Path;

use glob::Pattern;
use serde::Deserialize;
use warden_core::Attachment;
use warden_host::files;

/// The marks with which OpenClaw's transcript hides a secret: `***` replaces a short one, and `…`
/// the middle of a long one.
const MASKS: [&str; 2] = ["***", "…"];

/// One attached file, as OpenClaw's transcript and our plugin record it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Media {
    pub path: Option<String>,
    pub url: Option<String>,
    pub content_type: Option<String>,
    pub kind: Option<String>,
}

pub fn attachments(media: Vec<Media>) -> Vec<Attachment> {
    let attachment = |media: Media| {
        let media_type = media.content_type.or(media.kind).unwrap_or_else(|| "file".into());
        let recorded = media.path.or(media.url)?;
        let location = unmask(&recorded).unwrap_or(recorded);
        Some(Attachment::new(media_type, location))
    };
    media.into_iter().filter_map(attachment).collect()
}

/// Recovers a masked path by finding the only received file that matches it. OpenClaw masks any
/// part of a path that looks like a secret key, which can be a file's name or, occasionally, one of
/// OpenClaw's own random ids.
fn unmask(recorded: &str) -> Option<String> {
    let marked = MASKS.iter().fold(recorded.to_owned(), |path, mask| path.replace(mask, "\0"));
    let (start, _) = marked.split_once('\0')?;
    let inbound = Path::new(start).ancestors().find(|folder| folder.ends_with("media/inbound"))?;
    let parts: Vec<_> = marked.split('\0').map(Pattern::escape).collect();
    let pattern = Pattern::new(&parts.join("*")).ok()?;
    let mut fitting = files::walk(inbound, 1);
    fitting.retain(|path| pattern.matches_path(path));
    match &fitting[..] {
        [only] => only.to_str().map(str::to_owned),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_masked_path_leads_to_its_file_unless_several_fit() {
        let home = tempfile::tempdir().unwrap();
        let path = |name: &str| format!("{}/media/inbound/{name}", home.path().display());
        let voice = "staged-bbdc-4abf/input-09a3.ogg";
        let tickets = "staged-77/input-fc-barcelona26 [1].pdf";
        for name in [voice, tickets, "staged-78/a.png", "staged-78/b.png"] {
            files::write(path(name).as_ref(), b"").unwrap();
        }
        for (recorded, real) in [
            ("staged-bbdc-4…09a3.ogg", voice),
            ("staged-77/input-*** [1].pdf", tickets),
            ("staged-78/***.png", "staged-78/***.png"),
            ("staged-79/***.png", "staged-79/***.png"),
        ] {
            let media = Media { path: Some(path(recorded)), ..Media::default() };
            assert_eq!(attachments(vec![media])[0].location, path(real));
        }
    }
}
