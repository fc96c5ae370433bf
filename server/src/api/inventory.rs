//! List, GET, PUT and DELETE for each kind in the inventory, and `apply` for many at once.

use std::{fmt::Display, net::IpAddr, str::FromStr, sync::OnceLock};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Query, Request, State},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::{delete, get, post},
};
use lariat_model::{
    HostName, Invalid, Name,
    access::Level,
    api::{self, Action, Applied, Page, View},
    inventory::{
        Artifact, Group, Host, Image, Inventory, Kind, Params, Role, RoleSecret, Subnet, schema,
    },
    plan::{Owned, Preview, Terms},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::paging::Paging;
use crate::{
    App, Error, Result,
    access::Operator,
    artifacts,
    http::{Parsed, Path, from_json, once, read_json},
    inventory::{self, Edit, Expected, Precondition, Renames},
    roles,
};

const LARGEST_ITEM: usize = 1 << 20;
/// Room for its files, in base64.
const LARGEST_ROLE: usize = 8 << 20;
/// Room for 50,000 hosts.
const LARGEST_INVENTORY: usize = 32 << 20;

static SCHEMA: OnceLock<Bytes> = OnceLock::new();

pub(super) fn routes() -> Router<App> {
    Router::new()
        .merge(collection::<Subnet>())
        .merge(collection::<Image>())
        .merge(collection::<Artifact>())
        .merge(collection::<Role>())
        .merge(collection::<RoleSecret>())
        .merge(collection::<Group>())
        .merge(collection::<Host>())
        .route("/params", get(params))
        .route("/apply", post(apply))
        .route("/plan", post(plan))
        .route("/export", get(export))
        .route("/sources", get(sources))
        // Editors fetch it, and have no token.
        .route("/inventory.schema.json", get(async || once(&SCHEMA, || schema(false))))
        .route("/reserved-addresses/{address}", delete(release))
}

fn collection<R: Resource>() -> Router<App> {
    Router::new()
        .route(&format!("/{}s", R::KIND), get(list::<R>))
        .route(&format!("/{}s/{{name}}", R::KIND), get(show::<R>).put(put::<R>).delete(remove::<R>))
}

type ViewOf<R> = View<<R as Resource>::Name, R, <R as Resource>::Status>;

/// A kind of thing in the inventory, by the type of its declared keys.
trait Resource: Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
    type Name: FromStr<Err = Invalid> + Display + Serialize + PartialEq + Clone + Send + Sync;
    type Status: Serialize + Send;

    fn declare(self, name: Self::Name, inventory: &mut Inventory);

    fn all(
        app: &App,
        operator: &Operator,
        paging: &Paging,
    ) -> impl Future<Output = Result<Vec<ViewOf<Self>>>> + Send;

    fn one(
        app: &App,
        operator: &Operator,
        name: &Self::Name,
    ) -> impl Future<Output = Result<ViewOf<Self>>> + Send {
        async move {
            let found = Self::all(app, operator, &Paging::default())
                .await?
                .into_iter()
                .find(|view| view.name == *name);
            found.ok_or_else(|| Error::NotFound(format!("there is no {} named {name}", Self::KIND)))
        }
    }
}

macro_rules! catalog_resource {
    ($type:ty, $kind:ident, $module:ident::$plural:ident, $status:ty) => {
        impl Resource for $type {
            const KIND: Kind = Kind::$kind;
            type Name = Name;
            type Status = $status;

            fn declare(self, name: Name, inventory: &mut Inventory) {
                inventory.$plural.insert(name, self);
            }

            async fn all(app: &App, operator: &Operator, _: &Paging) -> Result<Vec<ViewOf<Self>>> {
                $module::$plural(app, operator).await
            }
        }
    };
}

catalog_resource!(Subnet, Subnet, inventory::subnets, api::SubnetStatus);
catalog_resource!(Image, Image, inventory::images, api::ImageStatus);
catalog_resource!(Artifact, Artifact, artifacts::artifacts, api::ArtifactStatus);
catalog_resource!(Role, Role, roles::roles, api::RoleStatus);
catalog_resource!(RoleSecret, Secret, roles::secrets, api::SecretStatus);
catalog_resource!(Group, Group, inventory::groups, api::GroupStatus);

impl Resource for Host {
    const KIND: Kind = Kind::Host;
    type Name = HostName;
    type Status = api::HostStatus;

    fn declare(self, name: HostName, inventory: &mut Inventory) {
        inventory.hosts.insert(name, self);
    }

    async fn all(app: &App, operator: &Operator, paging: &Paging) -> Result<Vec<ViewOf<Self>>> {
        inventory::hosts_after(
            app,
            operator,
            &paging.q,
            &paging.cursor,
            usize::from(paging.limit) + 1,
        )
        .await
    }

    async fn one(app: &App, operator: &Operator, name: &HostName) -> Result<ViewOf<Self>> {
        inventory::host(app, operator, name).await
    }
}

async fn list<R: Resource>(
    State(app): State<App>,
    operator: Operator,
    paging: Paging,
) -> Result<Json<Page<ViewOf<R>>>> {
    let all = R::all(&app, &operator, &paging).await?;
    Ok(Json(paging.by_name(all, |view| view.name.to_string())))
}

async fn show<R: Resource>(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<R::Name>,
) -> Result<Response> {
    if let (Kind::Group, Ok(group)) = (R::KIND, name.to_string().parse()) {
        operator.needs_group(Level::Viewer, &group)?;
    }
    let view = R::one(&app, &operator, &name).await?;
    Ok(([(header::ETAG, inventory::etag(&view.declared))], Json(view)).into_response())
}

async fn put<R: Resource>(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<R::Name>,
    headers: HeaderMap,
    request: Request,
) -> Result<(StatusCode, Response)> {
    operator.needs(Level::Operator)?;
    let largest = if R::KIND == Kind::Role { LARGEST_ROLE } else { LARGEST_ITEM };
    let mut fields: Map<String, Value> = read_json(request, largest).await?;
    let id = fields.get("id").and_then(Value::as_i64);
    api::keep_declared(R::KIND, &mut fields);
    let mut edit = Edit { only_if: precondition(R::KIND, &name, &headers), ..Edit::default() };
    // What GET gave for one host, PUT under another name, is that host renamed. A second host
    // that merely repeats its MACs is a clash.
    edit.renames = id.map_or(Renames::Never, Renames::IfSameMacs);
    from_json::<R, _>(Value::Object(fields))?.declare(name.clone(), &mut edit.declare);

    let changes = inventory::edit(&app, &operator, edit).await?.changes;
    let is_new = changes.iter().any(|change| change.action == Action::Added);
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, show::<R>(State(app), operator, Parsed(name)).await?))
}

async fn remove<R: Resource>(
    State(app): State<App>,
    operator: Operator,
    Parsed(name): Parsed<R::Name>,
    headers: HeaderMap,
) -> Result<StatusCode> {
    let only_if = precondition(R::KIND, &name, &headers);
    let edit = Edit { delete: Some((R::KIND, name.to_string())), only_if, ..Edit::default() };
    inventory::edit(&app, &operator, edit).await.map(|_| StatusCode::NO_CONTENT)
}

fn precondition(kind: Kind, name: &impl Display, headers: &HeaderMap) -> Option<Precondition> {
    Some(Precondition { kind, name: name.to_string(), expected: expected(headers)? })
}

pub(super) fn expected(headers: &HeaderMap) -> Option<Expected> {
    let value = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    match (value(header::IF_MATCH).as_deref(), value(header::IF_NONE_MATCH).as_deref()) {
        (Some("*"), _) => Some(Expected::Present),
        (Some(tags), _) => {
            Some(Expected::Unchanged(tags.split(',').map(|tag| tag.trim().into()).collect()))
        }
        (None, Some("*")) => Some(Expected::Absent),
        (None, _) => None,
    }
}

async fn params(State(app): State<App>, operator: Operator) -> Result<Json<Params>> {
    inventory::params(&app, &operator).await.map(Json)
}

async fn apply(
    State(app): State<App>,
    operator: Operator,
    uri: Uri,
    request: Request,
) -> Result<Json<Applied>> {
    // The operation would refuse too, but only after a large body had been read.
    operator.needs(Level::Operator)?;
    let declare = read_json(request, LARGEST_INVENTORY).await?;
    inventory::edit(&app, &operator, Edit::applying(declare, terms(&uri)?)).await.map(Json)
}

async fn plan(
    State(app): State<App>,
    operator: Operator,
    uri: Uri,
    request: Request,
) -> Result<Json<Preview>> {
    operator.needs_site(Level::Operator)?;
    let declare = read_json(request, LARGEST_INVENTORY).await?;
    inventory::preview(&app, &operator, Edit::applying(declare, terms(&uri)?)).await.map(Json)
}

/// A plan may be made as Git, to see what a commit would do before it is pushed. An apply may not.
fn terms(uri: &Uri) -> Result<Terms> {
    let Query(terms) =
        Query::<Terms>::try_from_uri(uri).map_err(|why| Error::Invalid(why.body_text()))?;
    match &terms.source {
        None if terms.prune => {
            Err(Error::Invalid("`prune` needs the `source` that applied what is to go".into()))
        }
        Some(source) if source.is_git() && uri.path().ends_with("/apply") => {
            Err(Error::Invalid("the source `git` is the server's own: choose another name".into()))
        }
        _ => Ok(terms),
    }
}

async fn export(State(app): State<App>, operator: Operator) -> Result<Json<Inventory>> {
    inventory::export(&app, &operator).await.map(Json)
}

async fn sources(State(app): State<App>, operator: Operator) -> Result<Json<Page<Owned>>> {
    Ok(Json(Page { items: inventory::sources(&app, &operator).await?, next: None }))
}

async fn release(
    State(app): State<App>,
    operator: Operator,
    Path(address): Path<String>,
) -> Result<StatusCode> {
    let address: IpAddr =
        address.parse().map_err(|_| Error::Invalid("that is not an IP address".into()))?;
    inventory::release_address(&app, &operator, address).await.map(|()| StatusCode::NO_CONTENT)
}
