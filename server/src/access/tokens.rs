//! API tokens. Each has an end, and no more access than whoever made it.

use jiff::SignedDuration;
use lariat_model::{
    access::{Access, AccessEvent, Level, NewToken, TokenRequest, TokenView},
    event::Event,
    hash::sha256,
};

use super::{Operator, check_groups};
use crate::{
    App, Error, Result,
    store::TokenRow,
    timeline::{self, Actor},
    vault::random_token,
};

const MOST_EACH: usize = 100;

impl Operator {
    /// The token that it came by, unless that is `admin.token`, which stands for a person.
    fn api_token(&self) -> Option<i64> {
        self.holder.token.filter(|_| self.holder.expires_at.is_some())
    }

    /// A token reaches only itself and those that it made, since its owner's others may allow more.
    fn manages(&self, token: &TokenRow) -> bool {
        match self.api_token() {
            _ if self.access().is_sitewide(Level::Admin) => true,
            Some(own) => token.view.id == own || token.parent == Some(own),
            None => token.user == self.holder.user,
        }
    }
}

/// In the order of their names. An admin of the site sees everyone's.
pub async fn list(app: &App, operator: &Operator) -> Result<Vec<TokenView>> {
    let all = app.store.read().await?.tokens().await?.into_iter();
    let mut views: Vec<_> = all.filter(|it| operator.manages(it)).map(|it| it.view).collect();
    views.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(views)
}

pub async fn create(app: &App, operator: &Operator, request: TokenRequest) -> Result<NewToken> {
    let (TokenRequest { name, days, level, groups }, own) = (request, operator.access());
    let days @ 1..=3_650 = days.unwrap_or(90) else {
        return Err(Error::Invalid("`days` is a number from 1 to 3650".into()));
    };
    let mut tx = app.store.write().await?;
    check_groups(&mut tx, &Access { level: own.level, groups: groups.clone() }).await?;
    let access =
        Access { level: level.unwrap_or(own.level), groups: groups.or(own.groups.clone()) };
    operator.unless(access.within(own) == access, || format!("you to be {access} yourself"))?;
    let user = operator.holder.user;
    if tx.tokens().await?.iter().filter(|it| it.user == user).count() >= MOST_EACH {
        return Err(Error::Conflict(format!("one user may have {MOST_EACH} tokens: revoke one")));
    }

    let (owner, now) = (operator.name().split('/').next().unwrap_or_default(), app.now());
    let end = now + SignedDuration::from_hours(24 * i64::from(days));
    let view = TokenView {
        id: 0,
        name: format!("{owner}/{name}"),
        access: access.clone(),
        created_at: now,
        expires_at: operator.holder.expires_at.map_or(end, |own| own.min(end)),
        used_at: None,
    };
    // The prefix is for scanners of leaked secrets.
    let (row, token) = (
        TokenRow { view, user, parent: operator.api_token() },
        format!("lariat_{}", random_token()),
    );
    let taken = || {
        Error::Conflict(format!(
            "token {owner}/{name} already exists: revoke it, or choose another name"
        ))
    };
    let id = tx.add_token(&row, sha256(&token)).await?.ok_or_else(taken)?;
    let event = Event::Access(AccessEvent::TokenCreated { token: row.view.name.clone(), access });
    timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    tx.commit().await?;
    Ok(NewToken { view: TokenView { id, ..row.view }, token })
}

/// With the sessions and the tokens that came from it. Gives its name.
pub async fn revoke(app: &App, operator: &Operator, id: i64) -> Result<String> {
    let mut tx = app.store.write().await?;
    let found = tx.tokens().await?.into_iter().find(|it| it.view.id == id && operator.manages(it));
    let missing =
        || Error::NotFound(format!("you have no token {id}: `lariat token list` shows them"));
    let name = found.ok_or_else(missing)?.view.name;
    tx.delete_token(id).await?;
    let event = Event::Access(AccessEvent::TokenRevoked { token: name.clone() });
    timeline::record(app, &mut tx, Actor::Operator(operator), None, event).await?;
    tx.commit().await?;
    Ok(name)
}
