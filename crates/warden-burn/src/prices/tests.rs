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
        "global.anthropic.claude-opus-4-6-20260205-v1:0",
        "openrouter/anthropic/claude-4.6-opus-20260205:nitro",
        "databricks-claude-opus-4-6",
        "claude-opus-4-6@20260205",
        "claude-opus-4-6[1m]",
        "anthropic:claude-opus-4-6",
        "bedrock:claude-opus-4-6",
        "claude-opus-4-6:max",
    ] {
        assert_eq!(per_million(&prices, name), Some([5.0, 25.0, 6.25, 10.0, 0.5]), "{name}");
    }
    assert_eq!(
        per_million(&prices, "claude-opus-4-20250514"),
        Some([15.0, 75.0, 18.75, 30.0, 1.5])
    );
    assert_eq!(per_million(&prices, "openai/gpt-4o-2024-08-06"), Some([2.5, 10.0, 2.5, 2.5, 1.25]));
    for name in ["google/gemini-3.1-pro-preview", "gemini-2.5-pro-preview-06-05", "openai.gpt-5"] {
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
    let cost = |input| prices.of("claude-haiku-5-5").unwrap().of_call(&[input, 0, 0, 0, 0].into());
    assert_eq!([cost(100_000), cost(200_000)], [0.01, 0.1]);
}

#[test]
fn other_makers_models_have_a_price_unless_they_run_on_ones_own_machine() {
    let prices = Prices::built_in();
    for (spelling, name) in [
        ("moonshotai/Kimi-K2.5", "kimi-k2.5"),
        ("zai.glm-4.7", "glm-4.7"),
        ("MiniMax-M2.5", "minimax-m2.5"),
        ("deepseek/deepseek-v3.2", "deepseek-v3.2"),
        ("x-ai/grok-4.5", "grok-4.5"),
        ("qwen/qwen3-coder-plus", "qwen3-coder-plus"),
    ] {
        assert_eq!(prices.of(spelling), Some(prices.of(name).unwrap()), "{spelling}");
    }
    assert_eq!(per_million(&prices, "z-ai/glm-4.7:free"), Some([0.0; 5]));
    assert_eq!(["deepseek-r1:70b", "ollama/deepseek-r1"].map(|name| prices.of(name)), [None, None]);
}

/// Claude Code 2.1.358 charges these figures for the calls to Anthropic's own API.
#[test]
fn fast_mode_a_region_and_web_searches_cost_more() {
    let cost = |prices: &Prices, model, (fast, regional, web_searches)| {
        let extras = Extras { fast, regional, web_searches, prompt: None };
        let cost =
            prices.of(model).unwrap().of_call_with(&[100_000, 10_000, 0, 0, 0].into(), &extras);
        (cost * 1e6).round() / 1e6
    };
    let prices = Prices::built_in();
    for (model, extras, dollars) in [
        ("claude-opus-5", (true, false, 0), 1.5),
        ("claude-opus-5", (false, true, 0), 0.825),
        ("claude-opus-5", (true, true, 10), 1.75),
        ("claude-opus-4-6", (true, false, 0), 4.5),
        ("claude-sonnet-5-6", (true, false, 0), 0.3),
        ("eu.anthropic.claude-opus-4-6-v1", (false, false, 0), 0.825),
        ("eu.anthropic.claude-opus-4-6-v1", (false, true, 0), 0.825),
        (
            "arn:aws:bedrock:x:1:inference-profile/us.anthropic.claude-haiku-4-5-20251001-v1:0",
            (false, false, 0),
            0.165,
        ),
        ("us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0", (false, true, 0), 0.54),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", (false, true, 0), 0.45),
    ] {
        assert_eq!(cost(&prices, model, extras), dollars, "{model} {extras:?}");
    }
    let own = prices.with(r#"{"models": {"claude-opus-5": {"in": 1, "out": 0}}}"#).unwrap();
    assert_eq!(cost(&own, "claude-opus-5", (true, false, 0)), 0.2);
}

#[test]
fn a_rate_for_long_prompts_that_was_dropped_holds_for_the_calls_before_that() {
    let cost = |model, day: &str| {
        let price =
            Prices::built_in().of(model).unwrap().at(format!("{day}T12:00Z").parse().unwrap());
        price.of_call(&[1_000_000, 0, 0, 0, 0].into())
    };
    assert_eq!(cost("claude-sonnet-4-20250514", "2025-09-01"), 6.0);
    assert_eq!(["2026-04-30", "2026-05-01"].map(|day| cost("claude-sonnet-4-5", day)), [6.0, 3.0]);
    assert_eq!(["2026-03-12", "2026-03-13"].map(|day| cost("claude-opus-4-6", day)), [10.0, 5.0]);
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
