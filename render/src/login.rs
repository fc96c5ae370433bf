//! A role's `login`: who its certificate says that an operator is, and the file around it.

use lariat_model::{
    inventory::{RoleLogin, Usage},
    revision::Subject,
};

use crate::{Compiled, Result, Variables, certificates::attribute, template::Kind};

const COMMON_NAME: &str = "`login.common_name`";
const ORGANIZATION: &str = "`login.organization`";
const TEXT: &str = "`login.text`";

/// Each template's name and source.
pub(crate) fn templates(login: &RoleLogin) -> [(String, String); 3] {
    let organization = login.organization.as_deref().unwrap_or_default();
    [(COMMON_NAME, &*login.common_name), (ORGANIZATION, organization), (TEXT, &login.text)]
        .map(|(name, source)| (name.into(), source.into()))
}

impl Compiled {
    /// Its `days` are for the signer to shorten.
    pub fn login_subject(&self, login: &RoleLogin, variables: &Variables) -> Result<Subject> {
        let context = variables.over(&self.role.defaults).declared();
        let part = |name| attribute(name, &self.templates.text(Kind::Text, name, &context)?);
        Ok(Subject {
            ca: login.ca.clone(),
            common_name: part(COMMON_NAME)?,
            organization: login.organization.as_ref().map(|_| part(ORGANIZATION)).transpose()?,
            names: Vec::new(),
            usages: vec![Usage::Client],
            days: login.hours.div_ceil(24),
            generation: 0,
        })
    }

    pub fn login_text(&self, variables: &Variables) -> Result<String> {
        let context = variables.over(&self.role.defaults).declared();
        Ok(self.templates.text(Kind::Text, TEXT, &context)?)
    }
}
