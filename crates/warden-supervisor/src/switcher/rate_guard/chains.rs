//! Where each model belongs in a chain.

/// A model, and who serves it.
pub type Served = (String, Option<String>);

/// `chain` with the models of the `limited` providers at its end. A chain that has no other stays.
pub fn demoted(chain: &[Served], limited: &[String]) -> Vec<Served> {
    let mut chain = chain.to_vec();
    chain.sort_by_key(|(_, provider)| provider.as_ref().is_some_and(|own| limited.contains(own)));
    chain
}

/// What the user means by `current`, which they have edited since we `wrote` it in place of `own`:
/// the providers that we moved go back to their places. `None` if they have chosen another first model.
pub fn meant_by(current: &[Served], wrote: &[Served], own: &[Served]) -> Option<Vec<Served>> {
    if current == wrote {
        return Some(own.to_vec());
    } else if current.first() != wrote.first() {
        return None;
    }
    let place = |chain: &[Served], model: &Served| chain.iter().position(|one| one == model);
    let sank = own.iter().filter(|model| place(wrote, model) > place(own, model));
    let moved: Vec<_> = sank.map(|(_, provider)| provider).collect();
    let is_moved = |(_, provider): &Served| moved.contains(&provider);
    let (theirs, mut chain): (Vec<_>, Vec<_>) = current.iter().cloned().partition(is_moved);
    // A new model takes the place of one that has gone.
    let mut vacant = (0..own.len()).filter(|at| is_moved(&own[*at]) && !theirs.contains(&own[*at]));
    let mut placed: Vec<_> = theirs
        .iter()
        .map(|model| (place(own, model).or_else(|| vacant.next()).unwrap_or(usize::MAX), model))
        .collect();
    let gone: Vec<_> = vacant.collect();
    placed.sort();
    for (at, model) in placed {
        let at = at - gone.iter().filter(|earlier| **earlier < at).count();
        chain.insert(at.min(chain.len()), model.clone());
    }
    Some(chain)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A model's first letter is its provider.
    fn chain(models: &str) -> Vec<Served> {
        models.split(' ').map(|model| (model.into(), Some(model[..1].into()))).collect()
    }

    #[test]
    fn a_provider_goes_to_the_end_in_its_order_and_comes_back_around_the_users_edits() {
        let own = chain("a1 b1 a2 c1");
        let wrote = demoted(&own, &["a".into()]);
        assert_eq!(wrote, chain("b1 c1 a1 a2"));
        assert_eq!(demoted(&chain("a1 a2"), &["a".into()]), chain("a1 a2"));
        for (current, meant) in [
            ("b1 c1 a1 a2", Some("a1 b1 a2 c1")),
            ("b1 d1 c1 a1 a2", Some("a1 b1 a2 d1 c1")),
            ("b1 c1 a3", Some("a3 b1 c1")),
            ("b1 c1 a2", Some("b1 a2 c1")),
            ("b1 c1", Some("b1 c1")),
            ("b1 a1 a2 a3", Some("a1 b1 a2 a3")),
            ("d1 b1 c1 a1 a2", None),
            ("a1 b1 a2 c1", None),
        ] {
            assert_eq!(meant_by(&chain(current), &wrote, &own), meant.map(chain), "{current}");
        }
    }
}
