//! The commands that talk to a server.

mod catalog;
mod cluster;
mod export;
mod maintenance;
mod matching;
mod namespace;
mod push;
mod read;
mod schema;
mod write;

use std::process::ExitCode;

use anyhow::Result;
pub use push::Push;
use ysearch_model::NamespaceName;
use ysearch_proto::v1::NamespaceRequest;

use crate::client::Client;

#[derive(Debug, clap::Subcommand)]
pub enum ClientCommand {
    /// Write the documents of files to a namespace
    Push(Push),
    /// Search a namespace
    Search(read::Search),
    /// Print one document
    Get(read::Get),
    /// Delete documents
    Delete(write::Delete),
    /// Publish what was pushed with --no-flush
    Flush(Namespace),
    /// Print every document and tombstone, as JSON Lines that `push` reads back
    Export(export::Export),
    /// Apply or show a schema
    #[command(subcommand)]
    Schema(schema::SchemaCommand),
    /// Show the tokens that a field makes of a text
    Analyze(schema::Analyze),
    /// List, describe, copy or drop namespaces
    #[command(subcommand)]
    Namespace(namespace::NamespaceCommand),
    /// Inspect, keep or restore a namespace's generations
    #[command(subcommand)]
    Catalog(catalog::CatalogCommand),
    /// Merge segments now, and wait
    Compact(maintenance::Compact),
    /// Run one pass of garbage collection
    Gc(Namespace),
    /// Store, list or delete campaigns: queries that new documents are matched against
    #[command(subcommand)]
    Campaign(matching::CampaignCommand),
    /// Show a campaign's or an article's matches, or follow all new ones
    Matches(matching::Matches),
    /// Inspect, change or recover the control plane
    #[command(subcommand)]
    Cluster(cluster::ClusterCommand),
    /// Show which copy of a key wins, and whether it is served yet
    Locate(cluster::Locate),
}

impl ClientCommand {
    pub async fn run(self, client: &Client) -> Result<ExitCode> {
        match self {
            Self::Push(command) => return command.run(client).await,
            Self::Search(command) => command.run(client).await,
            Self::Get(command) => command.run(client).await,
            Self::Delete(command) => command.run(client).await,
            Self::Flush(namespace) => write::flush(client, &namespace).await,
            Self::Export(command) => command.run(client).await,
            Self::Schema(command) => command.run(client).await,
            Self::Analyze(command) => command.run(client).await,
            Self::Namespace(command) => command.run(client).await,
            Self::Compact(command) => command.run(client).await,
            Self::Gc(namespace) => maintenance::collect(client, &namespace).await,
            Self::Catalog(command) => command.run(client).await,
            Self::Campaign(command) => command.run(client).await,
            Self::Matches(command) => command.run(client).await,
            Self::Cluster(command) => command.run(client).await,
            Self::Locate(command) => command.run(client).await,
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The first argument of most commands.
#[derive(Clone, Debug, clap::Args)]
pub struct Namespace {
    /// The namespace's name
    namespace: NamespaceName,
}

impl Namespace {
    fn name(&self) -> String {
        self.namespace.to_string()
    }

    fn request(&self) -> NamespaceRequest {
        NamespaceRequest { namespace: self.name() }
    }
}
