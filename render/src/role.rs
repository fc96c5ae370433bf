//! One role: checked once, and then rendered for each host.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use lariat_model::{
    inventory::{Role, SshKey},
    revision::{INVENTORY, Part, User},
    text,
};
use serde_json::json;

use crate::{
    Mistake, Needs, Result, Variables, certificates,
    claims::{Claim, path_clashes},
    commands::Commands,
    disks,
    document::{self, Document},
    files::Files,
    json::{Json, list_mut},
    keys, login, part,
    template::{Kind, Templates},
    translate::Dialect,
    unless_any,
    variables::SECRET,
    yaml::Lines,
};

const PREFLIGHT: &str = "`preflight`";
const MOST_COMPLAINTS: usize = 50;

/// One role, as it is for one host.
#[derive(Clone)]
pub struct Rendered {
    pub part: Part,
    pub command: Option<String>,
    pub(crate) real: Document,
    pub(crate) masked: Document,
    pub(crate) claims: Vec<Claim>,
    pub(crate) size: usize,
}

impl Rendered {
    /// The host's `ssh_keys`, as if a role had them.
    pub fn ssh_keys(keys: &[SshKey]) -> Self {
        let ssh_keys: Vec<String> = keys.iter().map(ToString::to_string).collect();
        let mut document = Document::empty();
        if !ssh_keys.is_empty() {
            let mut listed = ssh_keys.iter().map(|key| json!(key)).collect();
            crate::merge::drop_repeats("sshAuthorizedKeys", &mut listed);
            document.config["passwd"]["users"] =
                json!([{"name": "core", "sshAuthorizedKeys": listed}]);
        }
        // An enrolled machine may have no such user.
        let core = User { name: "core".into(), optional: true, ssh_keys, ..User::default() };
        let part = Part { role: INVENTORY.into(), users: vec![core], ..Part::default() };
        let (real, masked) = (document.clone(), document);
        Self { part, command: None, real, masked, claims: Vec::new(), size: 0 }
    }

    /// The paths that Ignition writes only if nothing is there.
    pub fn new_paths(&self) -> impl Iterator<Item = &str> {
        self.claims.iter().filter(|claim| claim.is_new).map(|claim| claim.path.as_str())
    }
}

pub struct Compiled {
    name: String,
    pub role: Role,
    pub needs: Needs,
    /// What its document is called in a mistake.
    file: String,
    pub(crate) templates: Templates,
    /// The inventory's, as against shared keys.
    reads_secrets: bool,
    /// What it comes to, if that is the same for every host.
    fixed: Option<Arc<Rendered>>,
}

impl Compiled {
    /// Finds what is wrong with the role for any host.
    pub fn new(name: &str, role: Role) -> Result<Self> {
        unless_any(keys::check(&role), ())?;
        let inline = if role.butane.is_some() { "butane" } else { "ignition" };
        let file = role.file_name().unwrap_or(inline).to_owned();

        let (mut sources, mut rendered) = (BTreeMap::new(), Vec::new());
        if role.is_template() || role.preflight.is_some() || role.login.is_some() {
            let texts =
                role.files.iter().filter_map(|(name, it)| Some((name.clone(), it.text.clone()?)));
            sources.extend(texts);
        }
        if role.is_template() {
            sources.insert(file.clone(), role.source().unwrap_or_default().into());
            rendered.extend(
                sources.keys().filter(|it| Role::without_j2(it).is_some() || **it == file).cloned(),
            );
        }
        let mut commands = Commands::of(&role);
        let commands = commands.texts().into_iter().filter(|_| role.is_template());
        let commands = commands.map(|(name, text)| (name, text.clone()));
        let preflight = role.preflight.clone().map(|text| (PREFLIGHT.to_owned(), text));
        let login = role.login.iter().flat_map(login::templates);
        let subjects =
            role.certificates.iter().flat_map(|(name, it)| certificates::templates(name, it));
        for (name, source) in commands.chain(subjects).chain(preflight).chain(login) {
            rendered.push(name.clone());
            sources.insert(name, source);
        }

        let (templates, mut mistakes) = (Templates::new(sources), Vec::new());
        mistakes.extend(rendered.iter().filter_map(|name| templates.variables(name).err()));
        // Any file may be included. One that is no template may not even parse.
        let all = rendered.iter().chain(role.files.keys().filter(|name| templates.has(name)));
        let read: Vec<String> =
            all.flat_map(|name| templates.variables(name).unwrap_or_default()).collect();
        let reads = |names: &[&str]| {
            read.iter().any(|name| names.contains(&name.as_str())) || templates.mention(names)
        };
        let needs = Needs {
            host: !rendered.is_empty(),
            facts: reads(&["facts"]),
            artifacts: reads(&["artifacts"]),
            fleet: reads(&["groups", "roles", "hosts"]),
            secrets: reads(&SECRET),
            authorities: reads(&["authorities"]),
        };
        let reads_secrets = reads(&["secrets"]);
        unless_any(mistakes, ())?;

        let mut compiled =
            Self { name: name.into(), role, needs, file, templates, reads_secrets, fixed: None };
        if !compiled.role.is_template() {
            let fixed = compiled.without_certificates(&minijinja::Value::UNDEFINED, false)?;
            compiled.fixed = Some(Arc::new(fixed)).filter(|_| !needs.host);
        }
        Ok(compiled)
    }

    /// Why the host cannot have the role, a line for each reason.
    pub fn preflight(&self, variables: &Variables) -> Result<Vec<String>> {
        if self.role.preflight.is_none() {
            return Ok(Vec::new());
        }
        let context = variables.over(&self.role.defaults).context(&[], true);
        let said = self.templates.text(Kind::Text, PREFLIGHT, &context)?;
        let mut seen = HashSet::new();
        let lines = said.lines().map(str::trim).filter(|it| !it.is_empty() && seen.insert(*it));
        Ok(lines.take(MOST_COMPLAINTS).map(|line| text::line(line, 600)).collect())
    }

    pub fn render(&self, variables: &Variables) -> Result<Arc<Rendered>> {
        if let Some(fixed) = &self.fixed {
            return Ok(fixed.clone());
        }
        let variables = &variables.over(&self.role.defaults);
        // With masks first, so that no mistake can quote a secret.
        let unread: &[&str] = if self.needs.secrets { &[] } else { &SECRET };
        let mut rendered =
            self.without_certificates(&variables.context(unread, true), self.needs.secrets)?;
        if self.needs.secrets {
            let real = self.without_certificates(&variables.context(&[], false), false);
            rendered = self.with_secrets(rendered, real)?;
        }
        let context = variables.declared();
        for (name, wanted) in &self.role.certificates {
            let render = |template: &str| self.templates.text(Kind::Text, template, &context);
            rendered.part.certificates.push(certificates::render(name, wanted, render)?);
        }
        Ok(Arc::new(rendered))
    }

    fn without_certificates(
        &self,
        context: &minijinja::Value,
        is_masked: bool,
    ) -> Result<Rendered> {
        let (role, is_template) = (&self.role, self.role.is_template());
        let dialect = if role.butane.is_some() { Dialect::Butane } else { Dialect::Ignition };
        let files = Files { role, templates: &self.templates, is_masked, context };
        let document = match role.source() {
            None => Document::empty(),
            Some(_) if is_template => {
                let (text, lines) = self.templates.document(&self.file, context)?;
                document::read(&text, &lines, dialect, &files)?
            }
            Some(text) => document::read(text, &Lines::File(self.file.clone()), dialect, &files)?,
        };
        let (mut part, mut claims) = part::compile(&self.name, role, &document.config);
        claims
            .extend(role.certificates.iter().flat_map(|(name, it)| certificates::claims(name, it)));
        let clashes = path_clashes(claims.iter().map(|claim| (self.name.as_str(), claim)));
        let mut mistakes: Vec<_> = clashes.into_iter().map(|(_, clash)| clash).collect();
        let agent = document.config.list("systemd/units").iter();
        let agent =
            agent.filter(|it| it["name"] == "lariat-agent.service" && it["enabled"] == false);
        mistakes.extend(agent.map(|unit| unit.mistake("a role cannot disable the agent")));

        let mut commands = Commands::of(role);
        for (name, text) in commands.texts().into_iter().filter(|_| is_template) {
            *text = self.templates.text(Kind::Shell, &name, context)?;
        }
        let command = commands.bootstrap;
        (part.check, part.tasks) = (commands.check, commands.tasks);
        let size = json!(part).to_string().len() * 3 / 4;
        let (real, masked) = (document.clone(), document);
        unless_any(mistakes, Rendered { part, command, real, masked, claims, size })
    }

    /// What differs between the two renderings holds a secret.
    fn with_secrets(&self, masked: Rendered, real: Result<Rendered>) -> Result<Rendered> {
        let discreet =
            |mistake: Mistake| Mistake::new(mistake.place, "a secret's value does not fit here");
        let mut real = real.map_err(|all| all.into_iter().map(discreet).collect::<Vec<_>>())?;
        if names(&real) != names(&masked) {
            let why = "a secret decides a path or a name, which reports would show";
            return Err(Mistake::new(&self.file, why).into());
        }
        if disks::others(&real.real.config) != disks::others(&masked.real.config) {
            let why = "a secret decides a disk, which an operator must see to confirm";
            return Err(Mistake::new(&self.file, why).into());
        }
        // A shared key that stays in files is like a certificate's, and silences no command.
        let rest =
            |it: &Rendered| json!([Part { nodes: Vec::new(), ..it.part.clone() }, it.command]);
        real.part.secret = self.reads_secrets || rest(&real) != rest(&masked);
        real.masked = masked.real;
        let mut private = HashMap::new();
        let shown: HashMap<_, _> = masked.part.nodes.iter().map(|it| (&it.path, it)).collect();
        for node in &mut real.part.nodes {
            node.secret = shown.get(&node.path).is_none_or(|masked| node != *masked);
            private.extend(node.secret.then(|| (node.path.clone(), node)));
        }
        for config in [&mut real.real.config, &mut real.masked.config] {
            for file in
                list_mut(config, "storage/files").iter_mut().filter(|it| it["mode"].is_null())
            {
                if let Some(node) = private.get_mut(file.text("path")) {
                    (file["mode"], node.mode) = (0o600.into(), Some(0o600));
                }
            }
        }
        Ok(real)
    }
}

/// All that a report may name.
fn names(rendered: &Rendered) -> Vec<&str> {
    let Part { units, users, groups, kernel_args, .. } = &rendered.part;
    let accounts =
        users.iter().map(|user| &user.name).chain(groups.iter().map(|group| &group.name));
    let paths = rendered.claims.iter().map(|claim| &claim.path);
    let all =
        paths.chain(units.iter().map(|unit| &unit.name)).chain(accounts).chain(kernel_args.keys());
    all.map(String::as_str).collect()
}
