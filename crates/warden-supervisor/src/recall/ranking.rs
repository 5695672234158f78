//! Ranking passages. One counts for the words of the question that it has, and for less of those that
//! its neighbours have, since an answer seldom repeats the question that it answers.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use warden_memory::files::plain_words;
use warden_memory::words::terms;

use super::index::{Index, Sources, id_of, parts_of};
use super::passages::Passage;
use super::{Said, Search};
use crate::base::store::Sql;

/// What a word counts for if it is in the passage so many places before, and so many after.
const BEFORE: [f32; 5] = [1.0, 0.7, 0.5, 0.3, 0.3];
const AFTER: [f32; 5] = [1.0, 0.5, 0.4, 0.3, 0.3];
/// What it counts for on top of that, if it is anywhere in the session.
const IN_SESSION: f32 = 0.2;
/// A passage that ends in a question is less often the answer.
const QUESTION: f32 = 0.85;
/// What it counts for that the question names a passage's speaker, its month or its year.
const NAMED: f32 = 2.0;
/// So many of the best passages are read, and ranked by what only they can tell.
const SHORTLIST: usize = 200;

/// A term of the question.
struct Term {
    /// The passages that have it, in order.
    ids: Vec<i64>,
    /// The rarer it is, the more.
    weight: f32,
}

pub fn best(
    index: &Index,
    sources: &Sources,
    question: &str,
    search: &Search<'_>,
) -> Sql<Vec<Said>> {
    let words = terms(question);
    let total = sources.values().map(|own| own.passages).sum::<i64>() as f32;
    let mut all = Vec::new();
    for word in &words {
        let everywhere = index.ids_with(word)?;
        let visible = by_source(&everywhere).filter(|(number, _)| sources.contains_key(number));
        let ids = visible.map(|(_, ids)| ids).collect::<Vec<_>>().concat();
        let count = ids.len() as f32;
        all.push(Term { ids, weight: (1.0 + (total - count + 0.5).max(0.5) / (count + 0.5)).ln() });
    }
    let mut ids = candidates(&all);
    if let Some(since) = search.since {
        let mut starts = HashMap::new();
        for (number, _) in by_source(&ids) {
            starts.insert(
                number,
                index.first_since(number, since)?.map(|place| id_of(number, place)),
            );
        }
        ids.retain(|id| starts[&parts_of(*id).0].is_some_and(|start| *id >= start));
    }
    let mut scored: Vec<_> = scores(&all, &ids).into_iter().zip(ids).collect();
    let best_first =
        |one: &(f32, i64), other: &(f32, i64)| other.0.total_cmp(&one.0).then(other.1.cmp(&one.1));
    let shortlist = SHORTLIST.max(search.limit.saturating_mul(4));
    if scored.len() > shortlist {
        scored.select_nth_unstable_by(shortlist, best_first);
        scored.truncate(shortlist);
    }

    let mut ranked = Vec::new();
    for (score, id) in scored {
        let passages =
            index.passages(id..=id)?.into_iter().filter(|(_, own)| own.at >= search.since);
        ranked
            .extend(passages.map(|(id, passage)| (rescored(score, &passage, &words), id, passage)));
    }
    // An archive repeats its transcript, and a fork repeats the session that it came from. Of such
    // copies, one that knows its chat is kept.
    let order = |(_, id, passage): &(f32, i64, Passage)| {
        (Reverse(passage.at), sources[&parts_of(*id).0].origin.channel.is_none(), *id)
    };
    ranked.sort_by(|one, other| other.0.total_cmp(&one.0).then(order(one).cmp(&order(other))));
    let mut seen = HashSet::new();
    ranked.retain(|(_, _, passage)| seen.insert((passage.at, passage.text.clone())));
    Ok(ranked
        .into_iter()
        .take(search.limit)
        .map(|(_, id, passage)| said(sources, id, passage))
        .collect())
}

/// The sorted `ids` of each source, with its number.
fn by_source(ids: &[i64]) -> impl Iterator<Item = (i64, &[i64])> {
    let runs = ids.chunk_by(|one, next| parts_of(*one).0 == parts_of(*next).0);
    runs.map(|run| (parts_of(run[0]).0, run))
}

/// The passages that have a term and, for a question of several, those that follow them.
fn candidates(terms: &[Term]) -> Vec<i64> {
    let mut ids: Vec<_> = terms.iter().flat_map(|term| term.ids.iter().copied()).collect();
    ids.sort();
    ids.dedup();
    if terms.len() > 1 {
        ids = ids.into_iter().flat_map(|id| [id, id + 1]).collect();
        ids.dedup();
    }
    ids
}

fn scores(terms: &[Term], ids: &[i64]) -> Vec<f32> {
    let mut scores = vec![0.0; ids.len()];
    for Term { ids: with_it, weight } in terms {
        let mut next = 0;
        for (id, score) in ids.iter().zip(&mut scores) {
            next += with_it[next..].iter().take_while(|own| *own <= id).count();
            let share = |near: Option<&i64>, by_distance: &[f32]| match near {
                Some(near) if parts_of(*near).0 == parts_of(*id).0 => {
                    IN_SESSION + by_distance.get(near.abs_diff(*id) as usize).unwrap_or(&0.0)
                }
                _ => 0.0,
            };
            let before = next.checked_sub(1).map(|last| &with_it[last]);
            *score += weight * share(before, &BEFORE).max(share(with_it.get(next), &AFTER));
        }
    }
    scores
}

fn rescored(score: f32, passage: &Passage, terms: &[String]) -> f32 {
    let guest = passage.speaker.split('"').nth(1).unwrap_or_default();
    let date = passage.at.map(|at| at.strftime("%B %Y").to_string()).unwrap_or_default();
    let about = plain_words(&format!("{guest} {date}"));
    let named = about.split(' ').filter(|word| terms.iter().any(|term| term == word)).count();
    (score + NAMED * named as f32)
        * if passage.text.ends_with(['?', '？']) { QUESTION } else { 1.0 }
}

/// Up to `count` passages with the one named `id` in their middle. None if its source is not among `sources`.
pub fn around(index: &Index, sources: &Sources, id: &str, count: usize) -> Sql<Vec<Said>> {
    let parts = id.trim().trim_matches(['[', ']']).split_once('-');
    let parts =
        parts.and_then(|(source, place)| source.parse::<i64>().ok().zip(place.parse::<u32>().ok()));
    let Some((source, place)) = parts.filter(|(source, _)| sources.contains_key(source)) else {
        return Ok(Vec::new());
    };
    let count = i64::from(u16::try_from(count).unwrap_or(u16::MAX));
    let first = (i64::from(place) - (count - 1) / 2).max(0);
    let passages =
        index.passages(id_of(source, first)..=id_of(source, first + count.max(1) - 1))?;
    Ok(passages.into_iter().map(|(id, passage)| said(sources, id, passage)).collect())
}

fn said(sources: &Sources, id: i64, Passage { at, speaker, text }: Passage) -> Said {
    let (source, place) = parts_of(id);
    let origin = sources.get(&source).map(|own| own.origin.clone()).unwrap_or_default();
    Said { id: format!("{source}-{place}"), at, speaker, text, origin }
}
