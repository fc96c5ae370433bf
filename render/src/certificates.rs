//! The certificates that a role asks for.

use std::net::IpAddr;

use lariat_model::{
    Domain, Name,
    inventory::RoleCertificate,
    revision::{Certificate, Owner, Subject},
};

use crate::{Mistake, claims::Claim, rules};

const USUAL_DAYS: u16 = 90;
const MOST_NAMES: usize = 100;

fn key(name: &Name, key: &str) -> String {
    format!("`certificates.{name}.{key}`")
}

/// Its common name, its organization and its names: each a template's name and source.
pub(crate) fn templates(name: &Name, wanted: &RoleCertificate) -> [(String, String); 3] {
    let own_names = "{{ host.name }} {{ host.fqdn }} {{ host.own_addresses | join(' ') }}";
    [
        ("common_name", wanted.common_name.clone().unwrap_or("{{ host.fqdn }}".into())),
        ("organization", wanted.organization.clone().unwrap_or_default()),
        ("names", wanted.names.as_ref().map_or(own_names.into(), |names| names.join(" \n"))),
    ]
    .map(|(part, source)| (key(name, part), source))
}

pub(crate) fn claims(name: &Name, wanted: &RoleCertificate) -> Vec<Claim> {
    let paths = [
        ("certificate", Some(&wanted.certificate)),
        ("key", Some(&wanted.key)),
        ("ca_certificate", wanted.ca_certificate.as_ref()),
    ];
    let claim = |(part, path): (&str, Option<&String>)| {
        Some(Claim {
            path: path?.clone(),
            place: key(name, part),
            is_directory: false,
            is_new: false,
        })
    };
    paths.into_iter().filter_map(claim).collect()
}

/// What is wrong with it for any host.
pub(crate) fn check(name: &Name, wanted: &RoleCertificate) -> Vec<Mistake> {
    let mut verdicts: Vec<_> =
        claims(name, wanted).into_iter().map(|it| (it.place, rules::path(&it.path))).collect();
    for (part, account) in [("user", &wanted.user), ("group", &wanted.group)] {
        verdicts.extend(account.iter().map(|it| (key(name, part), rules::account(it))));
    }
    verdicts.extend(wanted.restarts.iter().map(|it| (key(name, "restarts"), rules::unit_name(it))));
    if wanted.usages.is_empty() {
        verdicts.push((key(name, "usages"), Err("give server, client or both")));
    }
    if wanted.days.is_some_and(|days| !(1..=3_650).contains(&days)) {
        verdicts.push((key(name, "days"), Err("must be from 1 to 3650")));
    }
    verdicts.into_iter().filter_map(|(place, it)| Some(Mistake::new(place, it.err()?))).collect()
}

/// A part of a subject's name.
pub(crate) fn attribute(place: &str, text: &str) -> Result<String, Mistake> {
    match text.trim() {
        text if (1..=255).contains(&text.len()) && rules::one_line(text).is_ok() => Ok(text.into()),
        _ => Err(Mistake::new(place, "must be one line of up to 255 bytes")),
    }
}

pub(crate) fn render(
    name: &Name,
    wanted: &RoleCertificate,
    render: impl Fn(&str) -> Result<String, Mistake>,
) -> Result<Certificate, Mistake> {
    let mistake = |part, why: String| Mistake::new(key(name, part), why);
    let attribute = |part| attribute(&key(name, part), &render(&key(name, part))?);
    let common_name = attribute("common_name")?;
    let organization =
        wanted.organization.as_ref().map(|_| attribute("organization")).transpose()?;

    let mut names = Vec::new();
    for given in render(&key(name, "names"))?.split([' ', ',', '\n']).filter(|it| !it.is_empty()) {
        let is_dns = given.strip_prefix("*.").unwrap_or(given).parse::<Domain>().is_ok();
        let canonical = match given.parse::<IpAddr>() {
            Ok(address) => address.to_string(),
            Err(_) if is_dns => given.trim_end_matches('.').to_lowercase(),
            Err(_) => return Err(mistake("names", format!("{given} is no DNS name or address"))),
        };
        if !names.contains(&canonical) {
            names.push(canonical);
        }
        if names.len() > MOST_NAMES {
            return Err(mistake("names", format!("a certificate has {MOST_NAMES} at most")));
        }
    }

    let owner = |given: &String| given.parse().map_or(Owner::Name(given.clone()), Owner::Id);
    let (ca, usages, days) =
        (wanted.ca.clone(), wanted.usages.clone(), wanted.days.unwrap_or(USUAL_DAYS));
    Ok(Certificate {
        name: name.clone(),
        subject: Subject { ca, common_name, organization, names, usages, days, generation: 0 },
        trusted: None,
        certificate: wanted.certificate.clone(),
        key: wanted.key.clone(),
        ca_certificate: wanted.ca_certificate.clone(),
        user: wanted.user.as_ref().map(owner),
        group: wanted.group.as_ref().map(owner),
    })
}
