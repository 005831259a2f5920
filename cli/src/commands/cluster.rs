//! `cluster …` and `locate`

use anyhow::{Result, ensure};
use ysearch_model::NamespaceName;
use ysearch_proto::v1::{
    AddMemberRequest, ClusterMember, ClusterRequest, ClusterResponse, LocateRequest,
    RemoveMemberRequest, TransferRequest,
};

use super::Namespace;
use crate::{
    client::{Client, call},
    output::{self, Table, counted},
};

#[derive(Debug, clap::Subcommand)]
pub enum ClusterCommand {
    /// Show the control plane's members and its claim on the bucket
    Status,
    /// Make a running member a voter, or give a voter a new address
    Add {
        id: u64,
        #[arg(value_name = "HOST:PORT")]
        address: String,
    },
    /// Take a member out of every group, running or not
    Remove { id: u64 },
    /// Make a member the leader of a group
    Transfer {
        id: u64,
        /// The namespace whose group it is [default: the root group]
        #[arg(long)]
        namespace: Option<NamespaceName>,
    },
    /// Take the bucket over, and rebuild the control plane's state from it
    ///
    /// Whichever control plane had the bucket before publishes nothing from then on.
    Recover,
}

impl ClusterCommand {
    pub async fn run(self, client: &Client) -> Result<()> {
        let cluster = match self {
            Self::Status => call!(client, admin.status(ClusterRequest {})).await?,
            Self::Add { id, address } => {
                call!(client, admin.add_member(AddMemberRequest { id, address })).await?
            }
            Self::Remove { id } => {
                call!(client, admin.remove_member(RemoveMemberRequest { id })).await?
            }
            Self::Transfer { id, namespace } => return transfer(client, id, namespace).await,
            Self::Recover => return recover(client).await,
        };
        client.show(&cluster, describe)
    }
}

fn describe(cluster: &ClusterResponse) -> Result<String> {
    let state = |member: &ClusterMember| match &member.problem {
        Some(problem) => format!("down: {problem}"),
        None if member.id == cluster.leader => "leader".into(),
        None if member.voter => "voter".into(),
        None => "catching up".into(),
    };
    let mut table = Table::new(["member", "address", "open groups", "led groups", "state"]);
    for member in &cluster.members {
        let [id, open, led] =
            [member.id, member.open_groups, member.led_groups].map(|n| n.to_string());
        table.add([&id, &member.address, &open, &led, &state(member)]);
    }
    let claim = match cluster.claim {
        Some(number) if cluster.recovering => format!("bucket claim {number}, recovery unfinished"),
        Some(number) => format!("bucket claim {number}"),
        None => "no claim on the bucket".into(),
    };
    let (all, unfinished) =
        (counted(cluster.namespaces, "namespace"), cluster.unfinished_namespaces);
    Ok(format!("{}\n\n{claim}; {all}, {unfinished} with work under way", table.render()))
}

async fn transfer(client: &Client, to: u64, namespace: Option<NamespaceName>) -> Result<()> {
    let group =
        namespace.as_ref().map_or("the root group".into(), |name| format!("namespace {name}"));
    let request = TransferRequest { to, namespace: namespace.map(String::from) };
    let reply = call!(client, admin.transfer(request)).await?;
    client.show(&reply, |reply| Ok(format!("member {} leads {group}", reply.leader)))
}

async fn recover(client: &Client) -> Result<()> {
    let reply = call!(client, admin.recover(ClusterRequest {})).await?;
    client.show(&reply, |reply| {
        let recovered = counted(reply.namespaces.len() as u64, "namespace");
        Ok(format!("recovered {recovered} under bucket claim {}", reply.claim))
    })?;
    for failed in &reply.failed {
        output::note(format_args!("namespace {}: {}", failed.name, failed.cause));
    }
    let failed = counted(reply.failed.len() as u64, "namespace");
    ensure!(reply.failed.is_empty(), "{failed} could not be recovered");
    Ok(())
}

#[derive(Debug, clap::Args)]
pub struct Locate {
    #[command(flatten)]
    namespace: Namespace,
    #[arg(allow_negative_numbers = true)]
    key: String,
}

impl Locate {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = LocateRequest { namespace: self.namespace.name(), key: self.key };
        client.show(&call!(client, admin.locate(request)).await?, |found| {
            let mut table = Table::new(["winner", "version", "segment", "ordinal", "served"]);
            let kind = if found.tombstone { "tombstone" } else { "document" };
            let served = if found.served { "yes" } else { "not yet" };
            table.add([kind, &found.version, &found.segment, &found.ordinal.to_string(), served]);
            Ok(table.render())
        })
    }
}
