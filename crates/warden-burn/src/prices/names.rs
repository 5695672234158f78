//! The many ways in which one model is written.

/// What follows a model's name without making it another model, besides a date.
const DECORATIONS: [&str; 6] = ["latest", "preview", "thinking", "v1", "v2", "0"];

/// In lower case and with dashes.
pub fn whole_name(model: &str) -> String {
    model.trim().to_lowercase().replace(['.', '@'], "-")
}

pub fn with_shorter(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| without_decoration(name))
}

/// The same without the provider before it or a tag after it.
pub fn plain_name(model: &str) -> String {
    let name = model.trim().rsplit('/').next().unwrap_or_default().to_lowercase();
    let providers = ["anthropic.", "anthropic:", "openai.", "openai:", "google:"];
    let name = providers
        .iter()
        .fold(&*name, |name, provider| name.rsplit(provider).next().unwrap_or(name));
    name.split(['[', ':']).next().unwrap_or_default().replace(['.', '@'], "-")
}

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
