//! Puts a host's roles in the order that their `after` keys ask for.

use std::collections::{BTreeMap, BTreeSet};

use lariat_model::{Name, inventory::Role};

/// Otherwise they stay as listed. A role that the host lacks still orders those that it has.
pub(super) fn ordered(names: &[Name], roles: &BTreeMap<Name, Role>) -> Result<Vec<Name>, String> {
    let mut walk = Walk { roles, path: Vec::new(), seen: BTreeSet::new(), all: Vec::new() };
    names.iter().try_for_each(|name| walk.visit(name))?;
    Ok(walk.all.into_iter().filter(|name| names.contains(name)).cloned().collect())
}

/// No sensible fleet has a longer chain.
const DEEPEST: usize = 64;

struct Walk<'a> {
    roles: &'a BTreeMap<Name, Role>,
    path: Vec<&'a Name>,
    seen: BTreeSet<&'a Name>,
    all: Vec<&'a Name>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, name: &'a Name) -> Result<(), String> {
        if let Some(start) = self.path.iter().position(|it| *it == name) {
            let circle: Vec<_> = self.path[start..].iter().map(|it| it.as_str()).collect();
            let circle = circle.join(" after ");
            return Err(format!("role {name}: `after` goes in a circle: {circle} after {name}"));
        } else if self.path.len() == DEEPEST {
            return Err(format!("role {name}: `after` makes a chain of over {DEEPEST} roles"));
        } else if !self.seen.insert(name) {
            return Ok(());
        }
        self.path.push(name);
        for earlier in self.roles.get(name).into_iter().flat_map(|role| &role.after) {
            if !self.roles.contains_key(earlier) {
                return Err(format!("role {name}: `after`: there is no role named {earlier}"));
            }
            self.visit(earlier)?;
        }
        self.all.extend(self.path.pop());
        Ok(())
    }
}
