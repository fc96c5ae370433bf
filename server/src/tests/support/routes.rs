//! A router's routes. axum tells them only in its `Debug` output.

use std::collections::BTreeSet;

/// Each as `METHOD PATH`. A nested service, which takes any method, is listed for GET.
pub(crate) fn routes_of(router: &axum::Router) -> BTreeSet<String> {
    let text = format!("{router:?}");
    let (endpoints, rest) = text.split_once("paths: {").unwrap();
    let mut routes = BTreeSet::new();
    for entry in rest.split_once("fallback_router").unwrap().0.split("RouteId(").skip(1) {
        let (id, path) = (entry.split(')').next().unwrap(), entry.split('"').nth(1).unwrap());
        let endpoint = endpoints.split_once(&format!("RouteId({id}): ")).unwrap().1;
        let endpoint = endpoint.split("RouteId(").next().unwrap();
        let takes = |method: &&str| match endpoint.starts_with("MethodRouter") {
            true => !endpoint.contains(&format!(" {method}: None")),
            false => *method == "get",
        };
        let methods = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];
        let methods: Vec<_> = methods.into_iter().filter(takes).collect();
        assert!(!methods.is_empty(), "{path} is routed for any method: {endpoint}");
        let path = path.replace("__private__axum_nest_tail_param", "rest");
        routes.extend(methods.iter().map(|method| format!("{} {path}", method.to_uppercase())));
    }
    routes
}
