//! Normalises the many ways in which one model's name is written.

use warden_core::text::is_among;

/// Suffixes, other than a date, that can follow a model's name without making it another model.
const DECORATIONS: [&str; 7] = ["latest", "preview", "thinking", "v1", "v2", "0", "1m"];
/// The prefixes with which Bedrock, Databricks and some libraries put the maker or the host before
/// a model's name.
const MAKERS: &str = "anthropic. anthropic: anthropic-- bedrock: openai. openai: google. google: xai. zai. \
    minimax. moonshot. moonshotai. mistral. qwen. databricks-";
/// Tags after a `:` that ask a provider for a route or a mode. Any other tag is taken for the size
/// or build of a self-hosted model.
const HOSTED_TAGS: &str = "0 1 low medium high beta thinking extended nitro floor online exacto";
/// Provider names that mean that the user runs the model themselves.
const SELF_HOSTING: &str = "ollama lmstudio lm_studio vllm llama.cpp local";

/// The full name of `model` in lower case, with each `.` and `@` replaced by a dash.
pub fn whole_name(model: &str) -> String {
    model.trim().to_lowercase().replace(['.', '@'], "-")
}

/// Yields `name`, and then each shorter name left by removing one more date or suffix such as
/// `-latest`.
pub fn name_variants(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| without_decoration(name))
}

/// The normalised name of `model`, without the provider before it or a tag after it.
pub fn plain_name(model: &str) -> String {
    let name = without_provider(model);
    let name = whole_name(without_tag(&name));
    in_makers_order(&name).unwrap_or(name)
}

/// Whether `model` is one of OpenRouter's free variants.
pub fn is_free(model: &str) -> bool {
    model.ends_with(":free")
}

/// Whether `model` runs on the user's own machine, where its maker's price does not apply.
pub fn is_self_hosted(model: &str) -> bool {
    model.split_once('/').is_some_and(|(host, _)| is_among(SELF_HOSTING, &host.to_lowercase()))
        || without_provider(model).split_once(':').is_some_and(|(name, tag)| {
            // Claude's weights are not published, so a Claude model is hosted whatever its tag.
            !name.starts_with("claude") && !is_among(HOSTED_TAGS, without_tag(tag))
        })
}

/// `name` without a tag such as `:nitro` or `[1m]`.
pub fn without_tag(name: &str) -> &str {
    name.split(['[', ':']).next().unwrap_or_default()
}

fn without_provider(model: &str) -> String {
    let name = model.trim().rsplit('/').next().unwrap_or_default().to_lowercase();
    let without = |name: &str, maker| Some(name.rsplit_once(maker)?.1.to_owned());
    MAKERS.split(' ').find_map(|maker| without(&name, maker)).unwrap_or(name)
}

/// Reorders a name such as `claude-4-5-sonnet`, which some providers use, to `claude-sonnet-4-5`.
/// From Claude 4 on, Anthropic puts the family before the version. `None` if there is nothing to
/// reorder.
fn in_makers_order(name: &str) -> Option<String> {
    let rest = name.strip_prefix("claude-").filter(|rest| rest.starts_with(['4', '5', '6']))?;
    ["opus", "sonnet", "haiku", "fable"].into_iter().find_map(|family| {
        let (version, ending) = rest.split_once(&format!("-{family}"))?;
        Some(format!("claude-{family}-{version}{ending}"))
    })
}

/// `name` without its last date or suffix such as `-latest`, or `None` if it ends in neither.
fn without_decoration(name: &str) -> Option<&str> {
    let is_number =
        |part: &str, digits| part.len() == digits && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<_> = name.rsplitn(4, '-').collect();
    match parts[..] {
        [day, month, year, rest]
            if is_number(day, 2) && is_number(month, 2) && is_number(year, 4) =>
        {
            Some(rest)
        }
        [late, month, "preview", _]
            if is_number(month, 2) && (is_number(late, 2) || is_number(late, 4)) =>
        {
            Some(&name[..name.len() - late.len() - month.len() - 2])
        }
        [last, _, ..] if is_number(last, 8) || DECORATIONS.contains(&last) => {
            Some(&name[..name.len() - last.len() - 1])
        }
        _ => None,
    }
}
