//! Which files are likely to hold a secret.

use std::io::Read;
use std::path::Path;

use warden_host::files;

const NAMES: &str = ".env .envrc .netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials .dev.vars .mcp.json kubeconfig";
const BEGINNINGS: &str = ".env. id_rsa id_ed25519 id_ecdsa";
const ENDINGS: &str = "env pem key p12 pfx ppk jks keystore kdbx tfstate tfvars";
/// These count only for data. `tokens.rs` and `secrets/mod.rs` are code.
const WORDS: &str = "secret credential password token key apikey";
const FOLDERS: &str = "secrets .secrets credentials .ssh .aws .docker .kube .gnupg";
const DATA_ENDINGS: &str = "json yaml yml toml ini txt conf cfg";
const COPY_ENDINGS: &str = "bak backup old orig save";
const SAMPLE_ENDINGS: &str = "example sample template pub";
const BYTES_SEARCHED: u64 = 64 << 10;

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|own| own == word)
}

fn stem_and_ending(name: &str) -> (&str, &str) {
    name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((name, ""))
}

fn is_named_so(path: &str) -> bool {
    let (folders, name) =
        path.trim_end_matches('~').rsplit_once('/').unwrap_or(("", path.trim_end_matches('~')));
    let (stem, ending) = stem_and_ending(name);
    let name = if is_among(COPY_ENDINGS, ending) { stem } else { name };
    let (stem, ending) = stem_and_ending(name);
    let is_data = ending.is_empty() || is_among(DATA_ENDINGS, ending);
    let is_telling =
        stem.split(['-', '_', '.']).any(|word| is_among(WORDS, word.trim_end_matches('s')))
            || folders.split('/').any(|folder| is_among(FOLDERS, folder));
    let is_secret = is_among(NAMES, name)
        || is_among(ENDINGS, ending)
        || BEGINNINGS.split(' ').any(|start| name.starts_with(start))
        || is_data && is_telling;
    is_secret && !is_among(SAMPLE_ENDINGS, ending)
}

/// By its name, its folder or its content. `path` is relative to `root`.
pub fn looks_secret(root: &Path, path: &Path) -> bool {
    let file = root.join(path);
    let holds_a_key = || {
        let mut start = Vec::new();
        let _ = files::read_with(&file, |file| file.take(BYTES_SEARCHED).read_to_end(&mut start));
        warden_extract::holds_a_key(&String::from_utf8_lossy(&start))
    };
    is_named_so(&path.to_string_lossy().to_lowercase()) || file.is_file() && holds_a_key()
}
