//! The commands that run roles.

mod config;
mod first_run;
mod process;
mod serve;

use anyhow::Result;

#[derive(Debug, clap::Subcommand)]
pub enum ServerCommand {
    /// Run every role in one process
    Serve(serve::Serve),
    /// Show settings
    #[command(subcommand)]
    Config(config::ConfigCommand),
}

impl ServerCommand {
    pub fn run(self, json: bool) -> Result<()> {
        match self {
            Self::Serve(command) => process::run(command.run()),
            Self::Config(command) => command.run(json),
        }
    }
}
