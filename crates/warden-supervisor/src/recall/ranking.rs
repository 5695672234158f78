//! Ranks passages against a question. A passage scores for the question's words that it contains,
//! and scores less for those in its neighbours, because an answer seldom repeats the question.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use warden_memory::files::plain_words;
use warden_memory::words::terms;

use super::index::{Index, Sources, id_of, parts_of};
use super::passages::Passage;
use super::{Said, Search};
use crate::base::store::Sql;

/// The weight of a word that occurs before the passage being scored, indexed by the distance in
/// passages. Index 0 is the passage itself.
const BEFORE: [f32; 5] = [1.0, 0.7, 0.5, 0.3, 0.3];
/// The weight of a word that occurs after the passage being scored, indexed by the distance in
/// passages.
const AFTER: [f32; 5] = [1.0, 0.5, 0.4, 0.3, 0.3];
/// The extra weight of a word that occurs anywhere in the same session as the passage.
const IN_SESSION: f32 = 0.2;
/// The factor on the score of a passage that ends in a question mark, because such a passage is
/// less often the answer.
const QUESTION: f32 = 0.85;
/// The bonus for each word of the question that names the guest who wrote a passage, or the
/// passage's month or year.
const NAMED: f32 = 2.0;
/// The minimum size of the shortlist of top-scoring passages that are loaded and ranked again by
/// their speaker, date and text.
const SHORTLIST: usize = 200;

/// A term of the question.
struct Term {
    /// The ids of the passages that contain the term, in ascending order.
    ids: Vec<i64>,
    /// The term's weight, which is higher for a rarer term.
    weight: f32,
}

/// Finds the passages in `sources` that best answer `question`, best first.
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
    // An archive repeats its transcript, and a fork repeats the session that it came from. Among
    // such duplicates, prefer one whose chat is known.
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

/// Groups the sorted `ids` by source, and yields each source's number with its ids.
fn by_source(ids: &[i64]) -> impl Iterator<Item = (i64, &[i64])> {
    let runs = ids.chunk_by(|one, next| parts_of(*one).0 == parts_of(*next).0);
    runs.map(|run| (parts_of(run[0]).0, run))
}

/// The ids of the passages to score: each passage that contains a term and, if there are several
/// terms, the passage after it.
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

/// Adjusts a passage's `score` for its speaker, its date and whether it is a question.
fn rescored(score: f32, passage: &Passage, terms: &[String]) -> f32 {
    let guest = passage.speaker.split('"').nth(1).unwrap_or_default();
    let date = passage.at.map(|at| at.strftime("%B %Y").to_string()).unwrap_or_default();
    let about = plain_words(&format!("{guest} {date}"));
    let named = about.split(' ').filter(|word| terms.iter().any(|term| term == word)).count();
    (score + NAMED * named as f32)
        * if passage.text.ends_with(['?', '？']) { QUESTION } else { 1.0 }
}

/// Returns up to `count` consecutive passages, centred on the passage `id`. The result is empty if
/// that passage's source is not among `sources`.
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
