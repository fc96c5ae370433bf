//! Makes the keys that a rendering will need.

use std::collections::BTreeSet;

use lariat_model::Name;

use super::{authorities, shared_keys, workshop::Workshop};
use crate::{Result, store::Tx};

impl Workshop<'_> {
    /// Makes the CAs and shared keys that roles name: built-in roles, once a group has them or
    /// they are among the hosts' `named`. The inventory must be locked.
    pub(super) async fn make_keys(&mut self, tx: &mut Tx, named: BTreeSet<Name>) -> Result<()> {
        let lists = self.catalog.groups.values().map(|group| &group.roles);
        let names: BTreeSet<&Name> =
            lists.flatten().flatten().chain(&named).chain(&self.declared).collect();
        let (mut cas, mut keys) = (BTreeSet::new(), BTreeSet::new());
        for role in names.into_iter().filter_map(|name| self.roles.get(name)) {
            cas.extend(role.certificates.values().map(|certificate| &certificate.ca));
            cas.extend(role.login.iter().map(|login| &login.ca));
            keys.extend(&role.shared_keys);
        }
        authorities::make(self.app, tx, cas, &mut self.counts.authorities).await?;
        shared_keys::make(self.app, tx, keys).await
    }
}
