//! Finds secrets by their shape, such as a provider's key prefix.
//!
//! The prefixes are those that OpenClaw, Hermes and gitleaks know, and a few more from providers'
//! docs.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::values::looks_random;
use super::{first_group, pattern};

/// The prefixes of API keys and tokens. File and branch names can begin the same way, so a match
/// counts only if the rest looks random.
const PREFIXES: &str = "sk- sk_ rk_ csk- hsk- gsk_ xai- pplx- tvly- nvapi- r8_ hf_ api_org_ fal_ fc- fw- fw_ fpk_ \
    exa_ jina_ pcsk_ lsv2_ tgp_v1_ mem0_ brv_ am_ retaindb_ bb_live_ syt_ re_ key- SG. xkeysib- whsec_ \
    glsa_ npm_ pypi- rubygems_ \
    dckr_pat_ dop_v1_ doo_v1_ dor_v1_ fo1_ HRKU- nfp_ sbp_ sb_secret_ tskey- hvs. hvb. dp.pt. dp.st. pul- pnu_ \
    pscale_ ntn_ secret_ lin_api_ figd_ PMAK- sntryu_ sgp_ shpat_ shpca_ shppa_ shpss_ sq0atp- sq0csp- \
    GOCSPX- AGE-SECRET-KEY- sha256~ ATBB ATATT AKCp LTAI dapi";

static PREFIXED: LazyLock<Regex> = LazyLock::new(|| {
    let prefixes = PREFIXES.replace('.', r"\.").replace(' ', "|");
    pattern(&format!(r"\b(?:{prefixes})([\w-]{{12,}}(?:[.:=][\w-]{{8,}})*=*)"))
});

/// Matches the tokens and webhook paths whose shape alone proves that they are secrets.
static UNAMBIGUOUS_SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let tokens = [
        r"sk-ant-[\w-]{6,}",
        r"[sr]k_(?:live|test|prod)_[[:alnum:]]{10,}",
        r"(?:gh[pousr]_|github_pat_|(?:xox[a-z]|xapp|gl(?:pat|dt|rt|ptt|cbt|oas))-)[\w-]{10,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"(?:AIza|ya29\.|1//0)[\w-]{30,}",
        r"(?:gAAAA|ABSK|glc_|ops_eyJ|sntrys_|fm[12][ar]?_)[\w+/=-]{30,}",
        // A JSON web token, and the tokens of Telegram's and Discord's bots.
        r"eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?",
        r"(?:bot)?[0-9]{6,12}:[\w-]{30,}",
        r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
    ];
    let webhooks =
        r"hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks";
    pattern(&format!(r"\b({})|(?:{webhooks})/([\w/-]+)", tokens.join("|")))
});

/// Matches a PEM private key: whole, cut off, or just its `BEGIN` line. A sentence that only
/// mentions that line does not match.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let whole = r"(?:\s*\n|\s*[\w+/]{20})(?s:.*?)-----END [A-Z0-9 ]*-----";
    let cut_off = r"(?:\s+(?:[\w-]+: .*|[^\s[:alpha:]]{0,12}\s*[\w+/=]{16,}))+";
    pattern(&format!(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:{whole}|{cut_off}|(?mR:$))"))
});

/// The byte ranges of the secrets in `text` that are recognised by their shape.
pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let prefixed =
        PREFIXED.captures_iter(bytes).filter(|found| looks_random(&text[first_group(found)]));
    let certain = UNAMBIGUOUS_SECRETS.captures_iter(bytes).map(|found| first_group(&found));
    let keys = PRIVATE_KEY.find_iter(bytes).map(|found| found.range());
    prefixed.map(|found| found.get_match().range()).chain(certain).chain(keys)
}
