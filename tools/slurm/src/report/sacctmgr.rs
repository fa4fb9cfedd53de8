//! `sacctmgr`: the accounts, as far as Slurm's read-only queries ask about them.

use allot_client::{client::pick, output::print};
use allot_common::{spec::DEFAULT_ACCOUNT, wire::client::Request};
use anyhow::bail;

use super::columns::Sheet;
use crate::{
    job::records,
    program::{self, CLUSTER, Exit},
    syntax::getopt::Table,
};

const OPTIONS: Table = Table {
    honoured: &["associations,s immediate,i noheader,n parsable,p parsable2,P quiet,Q readonly,r"],
    ignored: &[],
    refused: &["json yaml"],
};
const FIELDS: &str = "Account Admin:9 Cluster ControlHost:15 ControlPort:12 DefaultAccount DefaultQOS:9 Descr:20 Description:20 \
    Fairshare:9 Flags:20 GrpJobs:7 GrpSubmit:9 GrpTRES:13 GrpTRESMins:13 GrpWall:11 MaxJobs:7 MaxJobsPU:9 MaxSubmit:9 \
    MaxSubmitJobs:9 MaxSubmitPU:11 MaxTRES:13 MaxTRESPU:13 MaxWall:11 Name Org:20 Organization:20 Partition Priority QOS:20 Share:9 User";

pub(crate) async fn run(words: Vec<String>) -> Exit {
    let (given, words) = OPTIONS.read(words, true, "show account|association|cluster|qos|user [format=FIELDS]")?;
    let is = |word: &str, name: &str| !word.is_empty() && name.starts_with(&word.to_lowercase());
    let (entity, rest) = match &words[..] {
        [verb, entity, rest @ ..] if is(verb, "show") || is(verb, "list") => (entity.as_str(), rest),
        _ => bail!("Allot's sacctmgr only has `show` and `list`; accounts are set in the master's config"),
    };
    let values = |name: &'static str| {
        let pairs = rest.iter().filter_map(|word| word.split_once('=')).filter(move |(key, _)| is(key, name));
        Vec::from_iter(pairs.flat_map(|(_, values)| values.split(',')))
    };
    let is_keyword = |word: &str| word.contains('=') || word == "where" || word.to_lowercase().starts_with("with");
    let mut named = Vec::from_iter(rest.iter().map(String::as_str).filter(|word| !is_keyword(word)));
    named.extend(values("names"));
    let with_accounts = given.has("associations") || rest.iter().any(|word| word.to_lowercase().starts_with("withass"));
    let (usual, by_account, by_user) =
        match ["associations", "accounts", "users", "qos", "clusters"].iter().position(|it| is(entity, it)) {
            Some(0) => ("Cluster,Account,User,Partition,Share,MaxJobs,QOS", true, false),
            Some(1) => ("Account,Descr,Org", true, false),
            Some(2) if with_accounts => {
                ("User,DefaultAccount,Admin,Cluster,Account,Partition,Share,MaxJobs,QOS", true, true)
            }
            Some(2) => ("User,DefaultAccount,Admin", false, true),
            Some(3) => ("Name,Priority", false, false),
            Some(_) => ("Cluster,ControlHost,ControlPort,Share,QOS", false, false),
            None => bail!("Allot's sacctmgr cannot show `{entity}`"),
        };
    let format = values("format");
    let sheet = Sheet::new(FIELDS, if format.is_empty() { std::slice::from_ref(&usual) } else { &format }, &given)?;
    let (mut users, mut chosen, me) = (values("users"), values("accounts"), program::user());
    if by_user { &mut users } else { &mut chosen }.extend(named);
    let user = users.first().copied().unwrap_or(&me);

    let mut accounts = records::list(&mut program::connect().await?, Request::Accounts, pick!(Accounts)).await?;
    accounts.retain(|account| match by_account {
        true => chosen.is_empty() || chosen.contains(&account.name.as_str()),
        false => account.name == DEFAULT_ACCOUNT,
    });
    let lines = accounts.iter().map(|account| {
        sheet.line(|name| match name {
            "Account" | "Descr" | "Description" | "Org" | "Organization" => account.name.clone(),
            "Admin" => "None".into(),
            "Cluster" => CLUSTER.into(),
            "DefaultAccount" => DEFAULT_ACCOUNT.into(),
            "Fairshare" | "Share" => "1".into(),
            "MaxJobs" => account.max_parallel.map(|most| most.to_string()).unwrap_or_default(),
            "Name" | "QOS" => "normal".into(),
            "Priority" => "0".into(),
            "User" => user.into(),
            _ => String::new(),
        })
    });
    print(sheet.heading() + &String::from_iter(lines))?;
    Ok(0.into())
}
