//! List prices, in the format of the bash tool's `cost-rates.json` with fields added.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use warden_core::{Error, ErrorKind, Result};

use crate::Tokens;

/// What follows a model's name without making it another model, besides a date.
const DECORATIONS: [&str; 6] = ["latest", "preview", "thinking", "v1", "v2", "0"];

/// Dollars for a million tokens of each sort, in the order of [`Tokens::to_array`].
type Rates = [f64; 5];

/// What one model costs.
#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    usual: Rates,
    /// The size of prompt above which other rates apply.
    long: Option<(u64, Rates)>,
}

impl Price {
    /// The dollars for one call.
    pub fn of_call(&self, tokens: &Tokens) -> f64 {
        let long = self.long.filter(|(above, _)| tokens.prompt() > *above);
        dollars(long.map_or(self.usual, |(_, rates)| rates), *tokens)
    }

    /// The dollars for the sum of several calls, at the rates for short prompts.
    pub fn of_sum(&self, tokens: &Tokens) -> f64 {
        dollars(self.usual, *tokens)
    }

    /// Whether [`of_sum`](Self::of_sum) can be too low, so that each call has to be priced.
    pub fn depends_on_size(&self) -> bool {
        self.long.is_some()
    }
}

fn dollars(rates: Rates, mut tokens: Tokens) -> f64 {
    tokens.cache_write = tokens.cache_write.saturating_sub(tokens.cache_write_1h);
    tokens.to_array().into_iter().zip(rates).map(|(count, rate)| count as f64 * rate).sum::<f64>()
        / 1e6
}

/// The prices of models, and of subscriptions.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    models: HashMap<String, Price>,
    fallbacks: BTreeMap<String, Price>,
    plans: BTreeMap<String, f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct File {
    #[serde(rename = "comment")]
    _comment: serde_json::Value,
    plans: BTreeMap<String, Plan>,
    providers: BTreeMap<String, Factors>,
    models: BTreeMap<String, Listed>,
    fallback_by_prefix: BTreeMap<String, Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    monthly_usd: f64,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Factors {
    cache_read_factor: Option<f64>,
    cache_write_factor: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Listed {
    #[serde(rename = "in")]
    input: f64,
    out: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    cache_write_1h: Option<f64>,
    long: Option<Box<Listed>>,
    above: Option<u64>,
}

impl File {
    fn price(&self, model: &str, listed: &Listed) -> Result<Price> {
        let provider = Prices::provider_of(model);
        let factors = self.providers.get(provider).copied().unwrap_or_default();
        let rates = |listed: &Listed| {
            let is_claude = provider == "claude";
            let write_factor =
                factors.cache_write_factor.unwrap_or(if is_claude { 1.25 } else { 1.0 });
            let write = listed.cache_write.unwrap_or(listed.input * write_factor);
            let hour =
                listed.cache_write_1h.unwrap_or(if is_claude { listed.input * 2.0 } else { write });
            let read = listed
                .cache_read
                .unwrap_or(listed.input * factors.cache_read_factor.unwrap_or(0.1));
            let rates = [listed.input, listed.out, write, hour, read];
            rates
                .iter()
                .all(|rate| (0.0..1e9).contains(rate))
                .then_some(rates)
                .ok_or("a price is negative or absurd")
        };
        let long = listed
            .long
            .as_ref()
            .map(|long| Ok((long.above.ok_or("`long` lacks `above`")?, rates(long)?)));
        let price = rates(listed).and_then(|usual| Ok(Price { usual, long: long.transpose()? }));
        price.map_err(|cause: &str| Error::new(ErrorKind::Invalid, format!("{model}: {cause}")))
    }
}

impl Prices {
    /// The list prices that were known when this version was made.
    pub fn built_in() -> Self {
        Self::default().with(include_str!("prices.json")).unwrap_or_default()
    }

    /// These prices, overridden by those in the file `json`.
    pub fn with(mut self, json: &str) -> Result<Self> {
        let unreadable =
            |error| Error::new(ErrorKind::Invalid, format!("it is no list of prices: {error}"));
        let file: File = serde_json::from_str(json).map_err(unreadable)?;
        for (model, listed) in &file.models {
            self.models.insert(whole_name(model), file.price(model, listed)?);
        }
        for (prefix, listed) in &file.fallback_by_prefix {
            let start = if prefix == "default" { String::new() } else { whole_name(prefix) };
            self.fallbacks.insert(start, file.price(prefix, listed)?);
        }
        self.plans
            .extend(file.plans.iter().map(|(provider, plan)| (provider.clone(), plan.monthly_usd)));
        Ok(self)
    }

    /// The price of `model`, however its provider or date is written. A later version of a known
    /// model is not known, because versions differ in price.
    pub fn of(&self, model: &str) -> Option<&Price> {
        // The same model can cost more, or nothing, from another provider or with another tag.
        let (whole, name) = (whole_name(model), plain_name(model));
        let untagged = whole.split(['[', ':']).next().unwrap_or_default();
        let bare = whole.rsplit('/').next().unwrap_or_default();
        let mut shorter =
            [&*whole, untagged, bare].into_iter().flat_map(with_shorter).chain(with_shorter(&name));
        let by_prefix = || {
            self.fallbacks
                .iter()
                .rfind(|(start, _)| whole.starts_with(*start) || name.starts_with(*start))
                .map(|(_, price)| price)
        };
        shorter.find_map(|name| self.models.get(name)).or_else(by_prefix)
    }

    /// The dollars a month of each provider's subscription.
    pub fn plans(&self) -> &BTreeMap<String, f64> {
        &self.plans
    }

    /// `claude`, `openai`, `google` or `other`.
    pub fn provider_of(model: &str) -> &'static str {
        let name = plain_name(model);
        let starts = [
            ("claude", "claude"),
            ("gpt", "openai"),
            ("o1", "openai"),
            ("o3", "openai"),
            ("o4", "openai"),
            ("gemini", "google"),
        ];
        starts
            .into_iter()
            .find(|(start, _)| name.starts_with(start))
            .map_or("other", |(_, provider)| provider)
    }
}

/// In lower case and with dashes.
fn whole_name(model: &str) -> String {
    model.trim().to_lowercase().replace(['.', '@'], "-")
}

fn with_shorter(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| without_decoration(name))
}

/// The same without the provider before it or a tag after it.
fn plain_name(model: &str) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn per_million(prices: &Prices, model: &str) -> Option<[f64; 5]> {
        let counts =
            [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 1, 1, 0], [0, 0, 0, 0, 1]];
        let price = prices.of(model)?;
        Some(counts.map(|call| price.of_sum(&call.map(|count| count * 1_000_000).into())))
    }

    #[test]
    fn a_model_is_known_however_it_is_written_and_a_new_version_is_not() {
        let prices = Prices::built_in();
        for name in [
            "claude-opus-4-6",
            "Anthropic/claude-opus-4.6",
            "us.anthropic.claude-opus-4-6-20260205-v1:0",
            "claude-opus-4-6@20260205",
            "claude-opus-4-6[1m]",
            "anthropic:claude-opus-4-6",
        ] {
            assert_eq!(per_million(&prices, name), Some([5.0, 25.0, 6.25, 10.0, 0.5]), "{name}");
        }
        assert_eq!(
            per_million(&prices, "claude-opus-4-20250514"),
            Some([15.0, 75.0, 18.75, 30.0, 1.5])
        );
        assert_eq!(
            per_million(&prices, "openai/gpt-4o-2024-08-06"),
            Some([2.5, 10.0, 2.5, 2.5, 1.25])
        );
        for name in
            ["google/gemini-3.1-pro-preview", "gemini-2.5-pro-preview-06-05", "openai.gpt-5"]
        {
            assert!(prices.of(name).is_some(), "{name}");
        }
        for name in ["claude-opus-4-9", "gpt-5-turbo", "", "-"] {
            assert_eq!(prices.of(name), None, "{name}");
        }
    }

    #[test]
    fn a_price_for_one_provider_or_tag_is_no_others() {
        let file = r#"{"fallbackByPrefix": {"ollama/": {"in": 0, "out": 0}}, "models": {
            "openrouter/claude-opus-4.6:free": {"in": 0, "out": 0}, "llama3:70b": {"in": 9, "out": 9}}}"#;
        let prices = Prices::built_in().with(file).unwrap();
        let names = [
            "ollama/qwen",
            "gpt-99",
            "openrouter/claude-opus-4.6:free",
            "claude-opus-4-6",
            "groq/llama3:70b",
            "llama3:8b",
        ];
        let inputs = names.map(|name| per_million(&prices, name).map(|rates| rates[0]));
        assert_eq!(inputs, [Some(0.0), None, Some(0.0), Some(5.0), Some(9.0), None]);
    }

    #[test]
    fn a_long_prompt_costs_more_where_the_model_says_so() {
        let prices = Prices::built_in();
        let cost =
            |input| prices.of("claude-haiku-5-5").unwrap().of_call(&[input, 0, 0, 0, 0].into());
        assert_eq!([cost(100_000), cost(200_000)], [0.01, 0.1]);
    }

    #[test]
    fn the_bash_tools_file_overrides_and_a_bad_one_names_its_fault() {
        let file = r#"{"comment": "mine", "plans": {"claude": {"label": "Max", "monthlyUsd": 200}},
            "providers": {"claude": {"cacheReadFactor": 0.5, "cacheWriteFactor": 1.5, "billed": "subscription"}},
            "models": {"claude-opus-4-6": {"in": 2, "out": 8}},
            "fallbackByPrefix": {"claude-": {"in": 4, "out": 4}, "default": {"in": 10, "out": 10}}}"#;
        let prices = Prices::built_in().with(file).unwrap();
        assert_eq!(per_million(&prices, "claude-opus-4-6"), Some([2.0, 8.0, 3.0, 4.0, 1.0]));
        let inputs = ["claude-haiku-4-5", "claude-next", "other"]
            .map(|name| per_million(&prices, name).unwrap()[0]);
        assert_eq!((inputs, prices.plans()["claude"]), ([1.0, 4.0, 10.0], 200.0));
        for (file, cause) in [
            (r#"{"models": {"m": {"in": -1, "out": 1}}}"#, "m: a price is negative"),
            (r#"{"model": {}}"#, "unknown field `model`"),
        ] {
            assert!(Prices::default().with(file).unwrap_err().to_string().contains(cause));
        }
    }
}
