//! Makes one tree of several files.

use std::collections::{HashMap, HashSet};

use lariat_model::text;

use crate::tree::{Body, Member, Node, Place};

/// Files of one folder stand side by side. Gives each name that two of them declare, with where it
/// is and where it was first.
pub(crate) fn beside(all: &mut Node, file: Node) -> Vec<(String, Place, Place)> {
    let mut twice = Vec::new();
    combine(all, file, |old, new| {
        if old.value.is_nothing() {
            *old = new;
        } else if !matches!((&*old.value.body, &*new.value.body), (Body::Map(_), Body::Map(_))) {
            let is_same = new.value.is_nothing()
                || new.value.text().is_some_and(|it| old.value.text() == Some(it));
            twice.extend((!is_same).then_some((new.key, new.place, old.place)));
        } else {
            combine(&mut old.value, new.value, |first, second| {
                twice.push((
                    format!("{}.{}", new.key, text::line(&second.key, 80)),
                    second.place,
                    first.place,
                ));
                true
            });
        }
        true
    });
    twice
}

/// Maps are merged by key, `null` removes a key, and any other value replaces the one under it.
pub(crate) fn over(base: &mut Node, mut layer: Node, path: &[&str]) {
    // To remove what is not there is no mistake.
    if let (Some(members), [kind]) = (layer.members_mut(), path)
        && *kind != "params"
    {
        let known: HashSet<_> = base.members().iter().map(|member| &member.key).collect();
        members.retain(|it| !matches!(*it.value.body, Body::Null) || known.contains(&it.key));
    }
    combine(base, layer, |old, new| {
        let path = [path, &[&new.key]].concat();
        let is_whole = matches!(
            path[..],
            // Half of one and half of another would be a secret, or a disk, that nobody chose.
            ["secrets", _] | ["hosts", _, "bmc", "password"] | ["groups" | "hosts", _, "disk"]
        );
        match (&*old.value.body, &*new.value.body, &path[..]) {
            // A heading with nothing under it, and a null that is for the server to act on.
            (_, Body::Blank | Body::Null, [_]) => {}
            (_, Body::Null, ["params", _]) => old.value = new.value,
            (_, Body::Null, _) => return false,
            (Body::Map(_), Body::Blank, _) if !is_whole => {}
            (Body::Map(_), Body::Map(_), _) if !is_whole => over(&mut old.value, new.value, &path),
            _ => (old.place, old.value) = (new.place, new.value),
        }
        true
    });
}

/// Adds the members that `base` lacks. `settle` is given the others, and says whether each stays.
fn combine(base: &mut Node, more: Node, mut settle: impl FnMut(&mut Member, Member) -> bool) {
    let Some(members) = base.members_mut() else { return *base = more };
    let known: HashMap<String, usize> =
        members.iter().enumerate().map(|(at, member)| (member.key.clone(), at)).collect();
    let mut stays = vec![true; members.len()];
    for member in more.members().iter().cloned() {
        match known.get(&member.key) {
            Some(&at) => stays[at] = settle(&mut members[at], member),
            None => members.push(member),
        }
    }
    let mut stays = stays.into_iter();
    members.retain(|_| stays.next().unwrap_or(true));
}
