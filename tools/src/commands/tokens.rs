//! `allot token`: who may reach the master.

use std::path::PathBuf;

use allot_client::{client::pick, output::line};
use allot_common::{
    view::{Role, TokenView},
    wire::client::{Request, Response},
};
use serde_json::json;

use crate::{
    context::{Context, Exit},
    describe::local_time,
    new_file::NewFile,
    table::{or_dash, table},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a token, and write the access file that holds it
    Create(CreateArgs),
    /// List the tokens; their secrets are not kept
    List,
    /// End a token, and close its connections
    Revoke {
        /// The token's name
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct CreateArgs {
    #[command(flatten)]
    role: RoleArgs,
    /// What listings and the audit call it [default: made from its role]
    #[arg(long)]
    name: Option<String>,
    /// The access file to write; it must not exist yet
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct RoleArgs {
    /// It may submit to this account, and steer and read its jobs
    #[arg(long)]
    account: Option<String>,
    /// It may do anything
    #[arg(long)]
    admin: bool,
    /// It may only be a worker
    #[arg(long)]
    worker: bool,
}

pub(crate) async fn run(command: Command, cx: &Context) -> Exit {
    match command {
        Command::Create(args) => create(args, cx).await,
        Command::List => {
            let tokens = cx.connect().await?.list(&Request::Tokens, pick!(Tokens)).await?;
            cx.show(&tokens, || table(["NAME", "ROLE", "ACCOUNT", "CREATED"], tokens.iter().map(row)))
        }
        Command::Revoke { name } => {
            cx.connect().await?.tell(&Request::RevokeToken(name.clone())).await?;
            cx.show(&json!({"name": name}), || line(format!("token {name}: revoked")))
        }
    }
}

fn row(token: &TokenView) -> [String; 4] {
    [token.name.clone(), token.role.clone(), or_dash(token.account.as_ref()), local_time(token.created_at)]
}

async fn create(args: CreateArgs, cx: &Context) -> Exit {
    let role = match args.role {
        RoleArgs { account: Some(account), .. } => Role::Account(account),
        RoleArgs { admin: true, .. } => Role::Admin,
        RoleArgs { .. } => Role::Worker,
    };
    let mut file = NewFile::reserve(&args.out)?;
    let token = |response| if let Response::Token { name, access } = response { Some((name, access)) } else { None };
    let (name, access) = cx.connect().await?.ask(&Request::CreateToken { role, name: args.name }, token).await?;
    let written = file.write(access.as_bytes()).and_then(|()| file.keep());
    written.map_err(|failure| failure.at(format!("token {name} was made but not saved, so revoke it")))?;
    let path = args.out.display().to_string();
    cx.show(&json!({"name": name, "file": path}), || line(format!("token {name}: written to {path}")))
}
