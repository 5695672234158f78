//! Reads the JavaScript through which most of Codex's models call their tools.

use jsonc_parser::ParseOptions;
use serde_json::Value;

/// The argument of each call of `tool` in `source`, as far as it is written out as a literal.
pub fn arguments(source: &str, tool: &str) -> Vec<Value> {
    let opening = format!("tools.{tool}(");
    let literal = |rest: &str| {
        jsonc_parser::parse_to_serde_value::<Value>(
            first_object(rest.trim_start())?,
            &ParseOptions::default(),
        )
        .ok()
    };
    source.split(&opening).skip(1).filter_map(literal).collect()
}

/// The object literal with which `source` begins.
fn first_object(source: &str) -> Option<&str> {
    let mut depth = 0_usize;
    let mut quote = None;
    let mut is_escaped = false;
    for (at, c) in source.starts_with('{').then_some(source)?.char_indices() {
        match (quote, c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) => quote = Some(open).filter(|open| *open != c),
            (None, '"' | '\'' | '`') => quote = Some(c),
            (None, '{') => depth += 1,
            (None, '}') if depth == 1 => return Some(&source[..=at]),
            (None, '}') => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn literals_are_read_as_models_write_them_and_other_arguments_are_skipped() {
        let source = r#"const a = await tools.exec_command({cmd: 'echo "}"', max: 1,});
            await tools.exec_command(options); await tools.exec_command( {"cmd": "a \" b"} );
            await tools.exec_command({cmd: "never closed"#;
        assert_eq!(
            arguments(source, "exec_command"),
            [json!({"cmd": "echo \"}\"", "max": 1}), json!({"cmd": "a \" b"})]
        );
    }
}
