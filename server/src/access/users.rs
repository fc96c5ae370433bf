//! Users, as the site's admins manage them.

use lariat_model::{
    Secret,
    access::{Access, AccessEvent, Level, User, UserName, UserView},
    event::Event,
};

use super::{Operator, check_groups, passwords};
use crate::{
    App, Error, Result,
    store::{Tx, UserRow},
    timeline::{self, Actor},
};

async fn named(tx: &mut Tx, name: &UserName) -> Result<UserRow> {
    let missing =
        || Error::NotFound(format!("there is no user named {name}: `lariat user list` shows them"));
    tx.user(name).await?.ok_or_else(missing)
}

/// In the order of their names.
pub async fn list(app: &App, operator: &Operator) -> Result<Vec<UserView>> {
    operator.needs_site(Level::Admin)?;
    let mut users: Vec<_> =
        app.store.read().await?.users().await?.into_iter().map(|it| it.view).collect();
    users.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(users)
}

pub async fn show(app: &App, operator: &Operator, name: &UserName) -> Result<UserView> {
    operator.needs_site(Level::Admin)?;
    Ok(named(&mut app.store.read().await?, name).await?.view)
}

/// Says whether the user is new. With `only_new`, one who is not is refused.
pub async fn save(
    app: &App,
    operator: &Operator,
    name: &UserName,
    user: User,
    only_new: bool,
) -> Result<bool> {
    operator.needs_site(Level::Admin)?;
    let hash = match Secret::plain("password", user.password)? {
        Some(password) => Some(passwords::hash(password).await?),
        None => None,
    };
    let (mut tx, access) =
        (app.store.write().await?, Access { level: user.level, groups: user.groups });
    tx.lock_inventory().await?;
    check_groups(&mut tx, &access).await?;
    let old = tx.user(name).await?.map(|it| it.view);
    match (&old, &hash) {
        (Some(_), _) if only_new => {
            return Err(Error::Stale(format!("user {name} already exists: choose another name")));
        }
        (None, None) => return Err(Error::Invalid("a new user needs a `password`".into())),
        (Some(old), Some(_)) if old.external => {
            return Err(Error::Conflict(format!(
                "{name} signs in by OpenID Connect, and can have no `password`"
            )));
        }
        _ => {}
    }
    let id = tx.save_user(name, &access, None).await?;
    if old.as_ref().is_none_or(|old| old.access != access) {
        let event = Event::Access(AccessEvent::UserSaved { user: name.clone(), access });
        timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    }
    if let Some(hash) = hash {
        passwords::set(app, &mut tx, operator, (id, name), &hash).await?;
    }
    tx.commit().await?;
    Ok(old.is_none())
}

/// Their tokens and sessions end with them.
pub async fn delete(app: &App, operator: &Operator, name: &UserName) -> Result<()> {
    operator.needs_site(Level::Admin)?;
    let mut tx = app.store.write().await?;
    let user = named(&mut tx, name).await?;
    tx.delete_user(user.id).await?;
    let event = Event::Access(AccessEvent::UserDeleted { user: user.view.name });
    timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    Ok(tx.commit().await?)
}
