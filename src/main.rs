//! The command line: the server, the agent, and a client of the API.

mod access;
mod agent;
mod apply;
mod artifact;
mod backup;
mod catalog;
mod certificates;
mod client;
mod doctor;
mod host;
mod image;
mod manual;
mod output;
mod overview;
mod plan;
mod progress;
mod provision;
mod reports;
mod resolver;
mod roles;
mod rollout;
mod serve;
mod servers;
mod set;
mod subnet;
mod sync;
mod webhook;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::{Parser, Subcommand};
use lariat_model::{
    api::SignInLink,
    inventory::{self, Inventory, Kind},
};

use crate::{client::Client, output::Output};

/// Has `--help` list an enum's words.
macro_rules! one_of {
    ($words:ty) => {
        clap::builder::TypedValueParser::try_map(
            clap::builder::PossibleValuesParser::new(
                <$words>::ALL.iter().map(|word| word.as_str()),
            ),
            |word| word.parse::<$words>(),
        )
    };
}
use one_of;

/// Bare-metal provisioning: IPMI, DHCP, TFTP, HTTP and an agent, in one binary.
///
/// Most commands call the API. They find it by LARIAT_URL, LARIAT_TOKEN and LARIAT_CA, or
/// else by the data folder of a server on this machine.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The server's data folder [default: /var/lib/lariat]
    #[arg(long, global = true, env = "LARIAT_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Flags),
    /// Add and change what an inventory declares, all or nothing
    Apply(apply::Files),
    /// Show what `apply` would do, and change nothing
    Plan {
        #[command(flatten)]
        files: apply::Files,
        /// Exit with 1 if there is a difference
        #[arg(long)]
        check: bool,
    },
    /// Print the whole inventory, with its secrets masked
    Export,
    /// Print the inventory's JSON Schema, for editors
    Schema {
        /// For a file that is laid over another, and so may leave out required keys
        #[arg(long)]
        layer: bool,
    },
    /// Have the server follow an inventory in Git
    #[command(subcommand)]
    Sync(sync::Command),
    /// Changes and reinstalls that reach hosts in steps
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// The fleet at a glance, with what needs attention first
    Overview,
    /// List, provision and power machines
    #[command(subcommand)]
    Host(host::Command),
    /// Subnets and their addresses
    #[command(subcommand)]
    Subnet(subnet::Command),
    /// The live systems that install an OS
    #[command(subcommand)]
    Image(image::Command),
    /// Pinned files that the server keeps for roles, so that nodes need no internet
    #[command(subcommand)]
    Artifact(artifact::Command),
    /// The keys that hosts share
    #[command(subcommand)]
    Group(catalog::Command),
    /// What nodes are held to
    #[command(subcommand)]
    Role(roles::RoleCommand),
    /// The secrets that roles use. No command prints one
    #[command(subcommand)]
    Secret(roles::SecretCommand),
    /// The CAs that sign roles' certificates
    #[command(subcommand)]
    Ca(roles::CaCommand),
    /// Certificates for Puppet's and Ansible's scripts
    #[command(subcommand)]
    Client(certificates::Command),
    /// Tell other systems of hosts' events
    #[command(subcommand)]
    Webhook(webhook::Command),
    /// What each host's latest run did, or that of the hosts that match: 'config != current'
    Recap { query: Vec<String> },
    /// Look for what would keep machines from booting, and say what to do about it
    ///
    /// If the server runs, it examines itself. If not, give the flags that you would give `serve`.
    Doctor(serve::Flags),
    /// Write the whole site to a file, whether or not its server runs
    #[command(mut_args(backup::hide_unless_for_finding))]
    Backup {
        /// Where to write it. An earlier backup there is replaced
        file: PathBuf,
        /// Leave out the images and artifacts that the server downloaded
        #[arg(long)]
        no_downloads: bool,
        #[command(flatten)]
        flags: serve::Flags,
    },
    /// Put a backup into a data folder and a database that hold no site
    ///
    /// It cancels the grants that were open, and pauses rollouts and Git sync.
    #[command(mut_args(backup::hide_unless_for_finding))]
    Restore {
        /// What `lariat backup` wrote
        file: PathBuf,
        #[command(flatten)]
        flags: serve::Flags,
    },
    /// Move a stopped site from SQLite to the empty PostgreSQL database that is named
    #[command(mut_args(backup::hide_unless_for_finding))]
    MoveToPostgres(serve::Flags),
    /// The servers that share this database
    #[command(subcommand)]
    Server(servers::Command),
    /// Exit with 0 if the server is ready, and with 1 if not. It needs no token
    Ready,
    /// Print a link that signs a browser in, once
    SignIn,
    /// Say whose token this is, and what it may do
    Whoami,
    /// The people who sign in to the pages
    #[command(subcommand)]
    User(access::users::Command),
    /// Tokens for the API and this command line
    #[command(subcommand)]
    Token(access::tokens::Command),
    /// Sign-in by OpenID Connect
    #[command(subcommand)]
    Oidc(access::oidc::Command),
    /// Who changed what, newest first
    Audit(access::AuditFlags),
    /// Print the script that has a shell complete these commands
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { dir: PathBuf },
    /// Run on a node. Lariat installs and starts this itself
    #[command(hide = true)]
    Agent(agent::Flags),
}

const DEFAULT_DATA_DIR: &str = "/var/lib/lariat";

fn main() -> ExitCode {
    lariat_server::share_one_heap();
    start()
}

#[tokio::main]
async fn start() -> ExitCode {
    resolver::load_no_plug_ins();
    lariat_server::install_crypto();
    match run(Cli::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::reader_has_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!(
                "error: {}",
                output::printable(&format!("{error:#}")).replace('\n', "\n       ")
            );
            ExitCode::FAILURE
        }
    }
}

async fn run(Cli { data_dir, json, command }: Cli) -> Result<()> {
    let out = Output { json };
    let client = || Client::new(data_dir.as_deref().unwrap_or(DEFAULT_DATA_DIR.as_ref()));
    match command {
        Command::Serve(flags) => serve::run(flags, data_dir).await,
        Command::Doctor(flags) => doctor::run(out, flags, data_dir).await,
        Command::Backup { file, no_downloads, flags } => {
            backup::save(out, &serve::config(flags, data_dir)?, &file, no_downloads).await
        }
        Command::Restore { file, flags } => {
            backup::restore(out, &serve::config(flags, data_dir)?, &file).await
        }
        Command::MoveToPostgres(flags) => {
            backup::move_to_postgres(out, &serve::config(flags, data_dir)?).await
        }
        Command::Server(command) => servers::run(&client()?, out, command).await,
        Command::Ready => {
            client::ready(data_dir.as_deref().unwrap_or(DEFAULT_DATA_DIR.as_ref())).await
        }
        Command::Agent(flags) => agent::run(out, flags).await,
        Command::Apply(files) => apply::run(&client()?, out, &files).await,
        Command::Plan { files, check } => plan::run(&client()?, out, &files, check).await,
        Command::Export => {
            let inventory: Inventory = client()?.get("export").await?;
            // Not as `data`, which would blank the tabs in a role's files.
            match json {
                true => out.data(&inventory, || Ok(String::new())),
                false => Ok(write!(io::stdout(), "{}", lariat_files::write(&inventory)?)?),
            }
        }
        Command::Schema { layer } => Ok(writeln!(io::stdout(), "{:#}", inventory::schema(layer))?),
        Command::Sync(command) => sync::run(&client()?, out, command).await,
        Command::Rollout(command) => rollout::run(&client()?, out, command).await,
        Command::Host(command) => host::run(&client()?, out, command).await,
        Command::Subnet(command) => subnet::run(&client()?, out, command).await,
        Command::Image(command) => image::run(&client()?, out, command).await,
        Command::Artifact(command) => artifact::run(&client()?, out, command).await,
        Command::Group(command) => catalog::run(&client()?, out, Kind::Group, command).await,
        Command::Role(command) => roles::role(&client()?, out, command).await,
        Command::Secret(command) => roles::secret(&client()?, out, command).await,
        Command::Ca(command) => roles::ca(&client()?, out, command).await,
        Command::Client(command) => certificates::run(&client()?, out, command).await,
        Command::Webhook(command) => webhook::run(&client()?, out, command).await,
        Command::Recap { query } => reports::recap(&client()?, out, &query.join(" ")).await,
        Command::Overview => overview::run(&client()?, out).await,
        Command::Whoami => access::whoami(&client()?, out).await,
        Command::User(command) => access::users::run(&client()?, out, command).await,
        Command::Token(command) => access::tokens::run(&client()?, out, command).await,
        Command::Oidc(command) => access::oidc::run(&client()?, out, command).await,
        Command::Audit(flags) => access::audit(&client()?, out, flags).await,
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { dir } => manual::man(out, &dir),
        Command::SignIn => {
            let client = client()?;
            let SignInLink { path, expires_at } =
                client.json(client.request(reqwest::Method::POST, "sign-in-links")).await?;
            let url = format!("{}{path}", client.url());
            out.data(&serde_json::json!({"url": url, "expires_at": expires_at}), || Ok(url.clone()))
        }
    }
}
