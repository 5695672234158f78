//! Shortens the names of chats to the width of a column.

use std::collections::HashMap;

use unicode_width::UnicodeWidthStr;
use warden_core::text::one_line;
use warden_core::{ChatName, KindInfo};

use crate::table::{keep_the_end, keep_the_start};

/// The most columns of a key that is added to tell two names apart.
const WIDEST_KEY: usize = 13;

/// Each of `names` in at most `width` columns. Names that would look alike get their key added or, if
/// that is the same too, their runtime.
pub fn fitted(names: &[&ChatName], width: usize) -> Vec<String> {
    let mut texts: Vec<_> = names.iter().map(|name| shortened(name, width)).collect();
    let mut alike = HashMap::<_, Vec<usize>>::new();
    texts.iter().enumerate().for_each(|(at, text)| alike.entry(text.clone()).or_default().push(at));
    // One chat can be listed several times, as it is for each day that it has spent on.
    for group in
        alike.into_values().filter(|group| group.iter().any(|at| names[*at] != names[group[0]]))
    {
        let is_one_key =
            group.iter().all(|at| names[*at].short_key() == names[group[0]].short_key());
        for at in group {
            let name = names[at];
            let mark = match is_one_key {
                true => name.runtime.to_string(),
                false => keep_the_end(&one_line(name.short_key(), 400), WIDEST_KEY),
            };
            texts[at] =
                format!("{} [{mark}]", shortened(name, width.saturating_sub(mark.width() + 3)));
        }
    }
    texts
}

/// `name` in at most `width` columns. The widest part gives way first, but the title may be twice as
/// wide as the others, because it says most.
fn shortened(name: &ChatName, width: usize) -> String {
    let parts = name.parts().map(|part| one_line(part, 400));
    let [owner, branch, title] = &parts;
    let mut widths = parts.each_ref().map(|part| part.width());
    for _ in width..ChatName::join([owner, branch, title]).width() {
        let widest =
            (0..3).max_by_key(|at| widths[*at] * if *at == 2 { 1 } else { 2 }).unwrap_or(2);
        widths[widest] = widths[widest].saturating_sub(1);
    }
    // Keys differ at their end.
    let is_key = title == name.short_key() && name.project.is_none();
    let title =
        if is_key { keep_the_end(title, widths[2]) } else { keep_the_start(title, widths[2]) };
    ChatName::join([&keep_the_start(owner, widths[0]), &keep_the_start(branch, widths[1]), &title])
}

/// Where a person finds the chat `name`: its pane, its chat service, or else the name of its runtime,
/// which is one of `kinds`.
pub fn place(name: &ChatName, kinds: &[KindInfo]) -> String {
    name.place().unwrap_or_else(|| runtime_name(name, kinds).into())
}

/// The name of the program that runs the chat `name`, such as `Claude Code`.
pub fn runtime_name<'a>(name: &'a ChatName, kinds: &[KindInfo]) -> &'a str {
    let kind = kinds.iter().find(|kind| kind.id == name.runtime.kind());
    kind.map_or(name.runtime.kind(), |kind| kind.name)
}
