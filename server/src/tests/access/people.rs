//! Users, their tokens, the limits on signing in, and the audit log.

use reqwest::Method;
use serde_json::{Value, json};

use super::{call, column, token};
use crate::{
    Error, Result,
    access::{self, tokens},
    tests::{on_both_databases, support::TestServer},
};

on_both_databases! {
    a_user_is_added_changed_and_deleted_and_their_session_follows,
    a_new_password_ends_the_sessions_of_the_old,
    a_token_ends_on_its_day_with_all_that_came_from_it,
    a_revoked_token_takes_its_sessions_and_its_tokens_along,
    a_token_never_outranks_its_owner,
    guesses_are_limited_without_locking_the_user_out_elsewhere,
    the_audit_log_says_who_changed_what_and_outlives_the_host,
}

const PASSWORD: &str = "a long passphrase";

async fn add_ada(server: &TestServer, level: &str) {
    let added = server.put("/v1/users/ada", json!({"level": level, "password": PASSWORD})).await;
    assert_eq!(added.status, 201, "{}", added.text);
}

async fn sign_in(server: &TestServer, name: &str, password: &str, from: u8) -> Result<String> {
    access::sign_in_with_password(server.app(), name, password, [192, 0, 2, from].into()).await
}

async fn access_of(server: &TestServer, session: &str) -> Option<String> {
    let session = access::session(server.app(), session).await.unwrap();
    session.map(|it| it.operator.access().to_string())
}

async fn me(server: &TestServer, token: &str) -> crate::tests::support::Reply {
    call(server, token, "GET /v1/me", Value::Null).await
}

async fn a_user_is_added_changed_and_deleted_and_their_session_follows(server: TestServer) {
    for (user, phrase) in [
        (json!({"level": "viewer"}), "needs a `password`"),
        (json!({"level": "viewer", "password": "short"}), "12 to 256"),
        (json!({"level": "viewer", "password": PASSWORD, "groups": ["rakc"]}), "no group named"),
        (json!({"level": "viewer", "password": PASSWORD, "groups": []}), "is empty"),
    ] {
        server.put("/v1/users/ada", user).await.refused(422, &[phrase]);
    }
    add_ada(&server, "operator").await;
    let again = server.request(Method::PUT, "/v1/users/ada").header("if-none-match", "*");
    assert_eq!(again.json(&json!({"level": "admin"})).send().await.unwrap().status(), 412);
    let session = sign_in(&server, " Ada", PASSWORD, 1).await.unwrap();
    assert_eq!(access_of(&server, &session).await.unwrap(), "operator");

    let mut shown = server.get("/v1/users/ada").await.ok();
    assert!(shown["signed_in_at"].is_string() && !shown.to_string().contains("argon2"), "{shown}");
    shown["groups"] = json!(["rack"]);
    assert_eq!(server.put("/v1/users/ada", shown).await.status, 200);
    assert_eq!(access_of(&server, &session).await.unwrap(), "operator of rack");

    server.delete("/v1/users/ada").await.ok();
    assert_eq!(access_of(&server, &session).await, None);
    assert!(sign_in(&server, "ada", PASSWORD, 1).await.is_err());
    assert_eq!(column(server.get("/v1/users").await, "name"), "");
}

async fn a_new_password_ends_the_sessions_of_the_old(server: TestServer) {
    const NEW: &str = "another long one";
    add_ada(&server, "viewer").await;
    let old = sign_in(&server, "ada", PASSWORD, 1).await.unwrap();
    let ada = access::session(server.app(), &old).await.unwrap().unwrap().operator;
    let change =
        |old| access::change_password(server.app(), &ada, (old, NEW), [192, 0, 2, 1].into());
    assert!(matches!(change("a wrong guess").await, Err(Error::Unauthenticated(_))));
    let new = change(PASSWORD).await.unwrap();
    assert_eq!(access_of(&server, &old).await, None);
    assert_eq!(access_of(&server, &new).await.unwrap(), "viewer");
    assert!(sign_in(&server, "ada", PASSWORD, 1).await.is_err());
    sign_in(&server, "ada", NEW, 1).await.unwrap();
}

async fn a_token_ends_on_its_day_with_all_that_came_from_it(server: TestServer) {
    server.post("/v1/tokens", json!({"name": "ci", "days": 0})).await.refused(422, &["`days`"]);
    let first = token(&server, &server.token(), json!({"name": "ci", "days": 1})).await;
    server.post("/v1/tokens", json!({"name": "ci"})).await.refused(409, &["already exists"]);
    let second = token(&server, &first, json!({"name": "longer", "days": 30})).await;
    server.skip_minutes(23 * 60);
    let session = access::sign_in_with_token(server.app(), &first).await.unwrap();
    assert_eq!(me(&server, &second).await.ok()["name"], "admin/longer");

    server.skip_minutes(61);
    me(&server, &first).await.refused(401, &["admin/ci has expired"]);
    me(&server, &second).await.refused(401, &["admin/longer has expired"]);
    assert_eq!(access_of(&server, &session).await, None);
}

async fn a_revoked_token_takes_its_sessions_and_its_tokens_along(server: TestServer) {
    let made = server.post("/v1/tokens", json!({"name": "ci", "level": "operator"})).await.ok();
    let (first, revoke) =
        (made["token"].as_str().unwrap(), format!("DELETE /v1/tokens/{}", made["id"]));
    let second = token(&server, first, json!({"name": "job"})).await;
    let other = token(&server, &server.token(), json!({"name": "other", "level": "viewer"})).await;
    let session = access::sign_in_with_token(server.app(), &second).await.unwrap();
    let listed = call(&server, first, "GET /v1/tokens", Value::Null).await;
    assert!(!listed.text.contains(first));
    assert_eq!(column(listed, "name"), "admin/ci admin/job");
    for token in [&second, &other] {
        call(&server, token, &revoke, Value::Null).await.refused(404, &["no token"]);
    }

    call(&server, &server.token(), &revoke, Value::Null).await.ok();
    for token in [first, &second] {
        me(&server, token).await.refused(401, &["not valid"]);
    }
    assert_eq!(access_of(&server, &session).await, None);
    me(&server, &other).await.ok();
}

async fn a_token_never_outranks_its_owner(server: TestServer) {
    server.put("/v1/groups/db", json!({})).await.ok();
    add_ada(&server, "operator").await;
    let session = sign_in(&server, "ada", PASSWORD, 1).await.unwrap();
    let ada = access::session(server.app(), &session).await.unwrap().unwrap().operator;
    let create =
        |request| tokens::create(server.app(), &ada, serde_json::from_value(request).unwrap());
    let too_high = create(json!({"name": "ci", "level": "admin"})).await;
    assert!(matches!(too_high, Err(Error::Forbidden(_))));
    let own = create(json!({"name": "ci", "groups": ["rack"]})).await.unwrap().token;
    for more in [json!({"name": "a", "level": "admin"}), json!({"name": "a", "groups": ["db"]})] {
        call(&server, &own, "POST /v1/tokens", more).await.refused(403, &["yourself"]);
    }
    let unlimited = token(&server, &own, json!({"name": "a", "groups": null})).await;

    let session = access::sign_in_with_token(server.app(), &unlimited).await.unwrap();
    for (owner, left) in [
        (json!({"level": "admin"}), "operator of rack"),
        (json!({"level": "viewer"}), "viewer of rack"),
        (json!({"level": "admin", "groups": ["db"]}), "operator of no group"),
    ] {
        server.put("/v1/users/ada", owner).await.ok();
        assert_eq!(access::by_token(server.app(), &own).await.unwrap().access().to_string(), left);
        assert_eq!(access_of(&server, &session).await.unwrap(), left);
    }
    server.delete("/v1/users/ada").await.ok();
    me(&server, &own).await.refused(401, &["not valid"]);
}

async fn guesses_are_limited_without_locking_the_user_out_elsewhere(server: TestServer) {
    add_ada(&server, "viewer").await;
    let answer = async |name: &str, password, from| {
        sign_in(&server, name, password, from).await.map_or_else(|it| it.status().as_u16(), |_| 200)
    };
    // A name that is nobody's is answered alike.
    for name in ["ada", "nobody"] {
        for _ in 0..5 {
            assert_eq!(answer(name, "a wrong guess", 1).await, 401);
        }
        assert_eq!(answer(name, PASSWORD, 1).await, 429);
    }
    assert_eq!(answer("ada", PASSWORD, 2).await, 200);
    for number in 0..10 {
        assert_eq!(answer(&format!("user{number}"), PASSWORD, 1).await, 401);
    }
    assert_eq!(answer("another", PASSWORD, 1).await, 429);
    server.skip_minutes(16);
    assert_eq!(answer("ada", PASSWORD, 1).await, 200);

    let at_once =
        futures_util::future::join_all((0..12).map(|_| answer("ada", "a guess", 3))).await;
    assert!(at_once.iter().filter(|&&status| status == 401).count() <= 5, "{at_once:?}");
}

async fn the_audit_log_says_who_changed_what_and_outlives_the_host(server: TestServer) {
    add_ada(&server, "viewer").await;
    assert!(sign_in(&server, "ada", "a wrong guess", 1).await.is_err());
    let ci = token(&server, &server.token(), json!({"name": "ci"})).await;
    server.put_host(1, json!({})).await.ok();
    let changed = crate::tests::support::host(1, json!({"params": {"row": 7}}));
    call(&server, &ci, "PUT /v1/hosts/n1", changed).await.ok();
    server.delete("/v1/hosts/n1").await.ok();

    let newest = server.get("/v1/audit?limit=3").await;
    let page = newest.ok();
    assert_eq!(column(newest, "actor"), "admin admin/ci admin");
    assert_eq!(page["items"][1]["host_name"], "n1");
    assert_eq!(page["items"][1]["keys"], json!(["params.row"]));
    let next = format!("/v1/audit?limit=4&cursor={}", page["next"].as_str().unwrap());
    assert_eq!(
        column(server.get(&next).await, "kind"),
        "token_created sign_in_refused password_changed user_saved"
    );
    assert_eq!(column(server.get("/v1/audit?q=N1").await, "actor"), "admin admin/ci admin");
    assert_eq!(column(server.get("/v1/audit?q=%25").await, "actor"), "");
    let all = server.get("/v1/audit").await.text;
    assert!([PASSWORD, "a wrong guess", &ci].iter().all(|secret| !all.contains(secret)));
}
