//! The commands that run roles.

mod config;
mod control;
mod first_run;
mod memory;
mod process;
mod roles;
mod serve;
mod telemetry;

use anyhow::Result;

#[derive(Debug, clap::Subcommand)]
pub enum ServerCommand {
    /// Run every role in one process
    Serve(serve::Serve),
    /// Run one member of the control plane
    Control(control::ControlRole),
    /// Run a cluster's builder, which takes writes and publishes them
    Builder(roles::ControlledRole),
    /// Run a cluster's compactor, which merges segments and collects garbage
    Compactor(roles::ControlledRole),
    /// Run a cluster's matcher, which matches campaigns against articles
    Matcher(roles::ControlledRole),
    /// Run a cluster's worker, which searches segments
    Worker(process::ServerOptions),
    /// Run a cluster's coordinator, which serves the API
    Coordinator(roles::CoordinatorRole),
    /// Serve reads of one generation of one namespace
    Node(roles::NodeRole),
    /// Show settings
    #[command(subcommand)]
    Config(config::ConfigCommand),
}

impl ServerCommand {
    pub fn run(self, json: bool) -> Result<()> {
        match self {
            Self::Serve(command) => process::run(command.run()),
            Self::Control(command) => process::run(command.run()),
            Self::Builder(role) => process::run(role.run_builder()),
            Self::Compactor(role) => process::run(role.run_compactor()),
            Self::Matcher(role) => process::run(role.run_matcher()),
            Self::Worker(server) => process::run(roles::run_worker(server)),
            Self::Coordinator(role) => process::run(role.run()),
            Self::Node(role) => process::run(role.run()),
            Self::Config(command) => command.run(json),
        }
    }
}
