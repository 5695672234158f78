//! Reorders an agent's chain of models to demote a provider, and to restore it later.

/// A model's name, and its provider if that is known.
pub type ModelAndProvider = (String, Option<String>);

/// Returns `chain` with the models of the `limited` providers moved to its end. A chain with no
/// other models is unchanged.
pub fn demoted(chain: &[ModelAndProvider], limited: &[String]) -> Vec<ModelAndProvider> {
    let mut chain = chain.to_vec();
    chain.sort_by_key(|(_, provider)| provider.as_ref().is_some_and(|own| limited.contains(own)));
    chain
}

/// Works out the chain that the user wants once a demotion is undone.
///
/// `own` is their original chain, `wrote` is the demoted chain that we replaced it with, and
/// `current` is `wrote` with any edits they have made since. Their edits are kept, and the
/// providers that we moved go back to their places. Returns `None` if they have chosen another
/// first model.
pub fn restored_chain(
    current: &[ModelAndProvider],
    wrote: &[ModelAndProvider],
    own: &[ModelAndProvider],
) -> Option<Vec<ModelAndProvider>> {
    if current == wrote {
        return Some(own.to_vec());
    } else if current.first() != wrote.first() {
        return None;
    }
    let place = |chain: &[ModelAndProvider], model: &ModelAndProvider| {
        chain.iter().position(|one| one == model)
    };
    let sank = own.iter().filter(|model| place(wrote, model) > place(own, model));
    let moved: Vec<_> = sank.map(|(_, provider)| provider).collect();
    let is_moved = |(_, provider): &ModelAndProvider| moved.contains(&provider);
    let (theirs, mut chain): (Vec<_>, Vec<_>) = current.iter().cloned().partition(is_moved);
    // A model that the user added takes the place of one that they removed.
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

    /// Parses a chain from names separated by spaces. The first letter of a model's name is its
    /// provider.
    fn chain(models: &str) -> Vec<ModelAndProvider> {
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
            assert_eq!(
                restored_chain(&chain(current), &wrote, &own),
                meant.map(chain),
                "{current}"
            );
        }
    }
}
