//! The commands that run roles.

mod config;

use anyhow::Result;

#[derive(Debug, clap::Subcommand)]
pub enum ServerCommand {
    /// Show settings
    #[command(subcommand)]
    Config(config::ConfigCommand),
}

impl ServerCommand {
    pub fn run(self, json: bool) -> Result<()> {
        match self {
            Self::Config(command) => command.run(json),
        }
    }
}
