//! The way from an empty server to a built machine. It keeps no state: a step is done when the
//! inventory has what it asks for, whoever put that there.

use askama::Template;
use axum::response::Response;
use lariat_model::{
    api::{GroupView, HostView, ImageView, SubnetView},
    inventory::Purpose,
    lifecycle::HostState,
    text,
};
use lariat_server::inventory::{self, Proposal};

use crate::{
    format::Message,
    page::{self, Result},
    visitor::Visitor,
};

#[derive(Template)]
#[template(path = "guide.html")]
struct Guide<'a> {
    visitor: &'a Visitor,
    proposals: Vec<Proposal>,
    subnets: Vec<SubnetView>,
    images: Vec<ImageView>,
    groups: Vec<GroupView>,
    /// A built one, if there is any.
    host: Option<HostView>,
}

pub(crate) async fn page(visitor: Visitor) -> Result<Response> {
    let (app, operator) = (&visitor.app, visitor.operator());
    let proposals = inventory::proposals(app, operator).await?;
    let first = async |search| inventory::hosts_after(app, operator, search, "", 1).await;
    let host = match first("state = built").await?.pop() {
        None => first("not state = discovered").await?.pop(),
        built => built,
    };
    let mut subnets = inventory::subnets(app, operator).await?;
    subnets.retain(|subnet| subnet.declared.purpose != Purpose::Ipmi);
    let (images, groups) =
        (inventory::images(app, operator).await?, inventory::groups(app, operator).await?);
    Ok(visitor.show(&Guide { visitor: &visitor, proposals, subnets, images, groups, host }))
}

impl Guide<'_> {
    fn is_built(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.status.state == HostState::Built)
    }

    /// Of a step, counted from 1.
    fn standing(&self, step: usize) -> &'static str {
        let done = [
            !self.subnets.is_empty(),
            !self.images.is_empty(),
            !self.groups.is_empty(),
            self.host.is_some(),
            self.is_built(),
        ];
        match done.get(..step) {
            Some([.., true]) => "done",
            Some([before @ .., false]) if !before.contains(&false) => "next",
            _ => "pending",
        }
    }

    fn group_link(&self) -> String {
        let image = self.images.first().map_or("", |image| image.name.as_str());
        let subnet = self.subnets.first().map_or("", |subnet| subnet.name.as_str());
        let fields =
            [("name", "workers"), ("image", image), ("subnets", subnet), ("guide", "true")];
        page::link("/add-group", &fields)
    }
}

fn subnet_link(proposal: &Proposal) -> String {
    let cidr = proposal.cidr.to_string();
    let fields = [("name", "private"), ("purpose", "private"), ("cidr", &cidr), ("guide", "true")];
    page::link("/add-subnet", &fields)
}
