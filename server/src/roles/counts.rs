//! What no edit changes in a rendered role: how often it has been restarted or renewed, and the CAs
//! as they stand.

use std::{collections::BTreeMap, sync::Arc};

use lariat_model::{
    Name,
    revision::{Bytes, Form, Node, Part, Source},
};
use lariat_render::Rendered;

use crate::{
    Result,
    store::{Counters, StoredAuthority, Tx},
};

pub(super) struct Counts {
    roles: BTreeMap<Name, Counters>,
    pub(super) authorities: BTreeMap<Name, StoredAuthority>,
}

impl Counts {
    pub(super) async fn read(tx: &mut Tx) -> Result<Self> {
        Ok(Self { roles: tx.role_counters().await?, authorities: tx.authorities().await? })
    }

    pub(super) fn of(&self, role: &Name) -> Counters {
        self.roles.get(role).copied().unwrap_or_default()
    }

    pub(super) fn added_to(&self, name: &Name, mut role: Arc<Rendered>) -> Arc<Rendered> {
        let Counters { restarts, renewals } = self.of(name);
        if restarts == 0 && role.part.certificates.is_empty() {
            return role;
        }
        let part = &mut Arc::make_mut(&mut role).part;
        if restarts > 0 {
            add_restarts(part, restarts);
        }
        for certificate in &mut part.certificates {
            let ca = self.authorities.get(&certificate.subject.ca);
            let generation = renewals + ca.map_or(0, |ca| ca.generation);
            certificate.subject.generation = generation.try_into().unwrap_or(u32::MAX);
            certificate.trusted = ca.map(StoredAuthority::trusted);
        }
        role
    }
}

/// The count is a file that each of the role's enabled services watches.
fn add_restarts(part: &mut Part, restarts: i64) {
    let path = format!("/var/lib/lariat/restarts/{}", part.role);
    for unit in &mut part.units {
        if unit.name.ends_with(".service") && (unit.enabled == Some(true) || unit.generated) {
            unit.watches.push(path.clone());
        }
    }
    let form = Form::File(vec![Source::Inline(Bytes(format!("{restarts}\n").into()))]);
    part.nodes.push(Node { path, form, mode: Some(0o644), user: None, group: None, secret: false });
}
