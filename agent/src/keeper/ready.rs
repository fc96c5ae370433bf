//! Fetches all that a revision needs from elsewhere, before any of it is written.

use lariat_model::{
    report::{Item, Status},
    revision::{Node, Part, Revision},
};

use super::{certificates, ledger::Spoiled, sources, tally::Resource};
use crate::{client::Client, state::State};

/// A revision's nodes, with their downloads and certificates at hand.
#[derive(Default)]
pub(super) struct Ready<'a> {
    pub nodes: Vec<(&'a str, Node)>,
    /// The paths for which that is not so.
    pub frozen: Vec<String>,
    pub failures: Vec<Item>,
}

impl<'a> Ready<'a> {
    pub(super) async fn gather(
        state: &State,
        client: &Client,
        revision: &'a Revision,
        spoiled: &mut Vec<Spoiled>,
        asked: i64,
    ) -> Self {
        let mut ready = Self::default();
        let fetched = sources::fetch_all(state, client, revision, spoiled, asked).await;
        for Part { role, nodes, certificates, .. } in &revision.parts {
            for node in nodes {
                let unfetched = match fetched.node(node) {
                    Ok(node) => {
                        ready.nodes.push((role, node));
                        continue;
                    }
                    Err(unfetched) => unfetched,
                };
                let resource = Resource::new(role, "file", &node.path, false);
                ready.failures.push(match unfetched.is_waiting {
                    true => resource.item(Status::Waiting, &unfetched.why),
                    false => resource
                        .item(Status::Failed, format!("cannot be fetched: {}", unfetched.why)),
                });
                ready.frozen.push(node.path.clone());
            }
            for wanted in certificates {
                let (issued, fresh) = certificates::obtain(state, client, role, wanted).await;
                let resource = Resource::new(role, "certificate", wanted.name.as_str(), false);
                let failed =
                    |error| resource.item(Status::Failed, format!("cannot be signed: {error:#}"));
                ready.failures.extend(fresh.err().map(failed));
                match issued {
                    Some(issued) => ready
                        .nodes
                        .extend(certificates::nodes(wanted, issued).map(|it| (role.as_str(), it))),
                    None => ready.frozen.extend(certificates::paths(wanted).cloned()),
                }
            }
        }
        ready
    }
}
