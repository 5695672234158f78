//! Distinguishes files that hold secrets from source code.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use warden_core::text::is_among;
use warden_extract::redact;
use warden_host::files;

const NAMES: &str = ".env .envrc .netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials .dev.vars .mcp.json .my.cnf kubeconfig";
const BEGINNINGS: &str = ".env. id_rsa id_ed25519 id_ecdsa";
const ENDINGS: &str = "env pem key p12 pfx ppk jks keystore kdbx tfstate tfvars";
/// Words in a file's name that suggest secrets. They count only for data files, because
/// `password.rs` and `secrets/mod.rs` are code.
const WORDS: &str = "secret credential password apikey";
/// A source file whose name consists only of these words, such as `local_settings.py`, is taken to
/// hold settings.
const SETTINGS_WORDS: &str = "env config setting secret credential local dev prod production";
const FOLDERS: &str = "secrets .secrets .ssh .aws .docker .kube .gnupg";
const DATA_ENDINGS: &str = "json yaml yml toml ini txt conf cfg cnf properties xml csv tsv";
const COPY_ENDINGS: &str = "bak backup old orig save";
const SAMPLE_ENDINGS: &str = "example sample template pub";
const BYTES_SEARCHED: u64 = 64 << 10;

fn stem_and_ending(name: &str) -> (&str, &str) {
    name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((name, ""))
}

/// Whether the purpose of the file at `path` in `root` is to hold secrets. A file that git tracks
/// needs more evidence, because the person has chosen to commit it.
pub fn is_file_of_secrets(root: &Path, path: &Path, is_tracked: bool) -> bool {
    let lower = path.to_string_lossy().to_lowercase().replace("api_key", "apikey");
    let (folders, name) = lower.rsplit_once('/').unwrap_or(("", &lower));
    let (stem, ending) = stem_and_ending(name.trim_end_matches('~'));
    let name = if is_among(COPY_ENDINGS, ending) { stem } else { name.trim_end_matches('~') };
    let (stem, ending) = stem_and_ending(name);
    let words = || stem.split(['-', '_', '.', ' ']).map(|word| word.trim_end_matches('s'));
    let has_word = |list| words().any(|word| is_among(list, word));
    // Names like `Dockerfile` are code despite having no extension, and a top-level `passwords.md`
    // is data rather than documentation.
    let is_data = ending.is_empty() && !name.ends_with("file")
        || is_among(DATA_ENDINGS, ending)
        || ending == "md" && folders.is_empty() && words().all(|word| is_among(WORDS, word));
    let is_telling = has_word(WORDS) || folders.split('/').any(|folder| is_among(FOLDERS, folder));
    let is_secret_sort = is_among(NAMES, name)
        || is_among(ENDINGS, ending)
        || BEGINNINGS.split(' ').any(|start| name.starts_with(start));
    if is_among(SAMPLE_ENDINGS, ending) {
        return false;
    } else if !is_tracked && (is_secret_sort || is_data && is_telling) {
        return true;
    } else if is_tracked && !(is_secret_sort || is_data && is_telling) {
        return false;
    }

    let file = root.join(path);
    let mut start = Vec::new();
    let _ = files::read_with(&file, |file| file.take(BYTES_SEARCHED).read_to_end(&mut start));
    let text = String::from_utf8_lossy(&start);
    let is_private = |path: &Path| path.metadata().is_ok_and(|found| found.mode() & 0o044 == 0);
    let is_bare_token = is_data
        && (has_word("token key") || folders.ends_with("credentials"))
        && text.split_whitespace().count() == 1
        && !text.starts_with(['{', '[']);
    let secrets = redact(&text).matches("[REDACTED]").count();
    // A source file with one password or key among many other lines is work that must not be lost,
    // so finding a secret is not enough to exclude a file.
    let is_for_secrets = is_data
        || is_secret_sort
        || words().all(|word| is_among(SETTINGS_WORDS, word))
        || secrets * 3 >= text.lines().count()
        || is_private(&file) && !is_private(root);
    is_bare_token || secrets > 0 && is_for_secrets
}
