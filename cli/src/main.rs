//! The `ysearch` binary: client commands, file readers, and the wiring of roles into servers. It
//! is the only crate that depends on the role crates.

mod client;
mod commands;
mod input;
mod output;
mod servers;
mod token;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{client::ClientOptions, commands::ClientCommand, servers::ServerCommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A search engine whose data lives in an object store.
#[derive(Debug, Parser)]
#[command(version, max_term_width = 120)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Server(ServerCommand),
    #[command(flatten)]
    Client(ClientCommand),
    /// Make tokens
    #[command(subcommand)]
    Token(token::TokenCommand),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(code) => code,
        Err(error) if error.is::<output::Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { command, client }: Arguments) -> Result<ExitCode> {
    match command {
        Command::Server(command) => command.run(client.json)?,
        Command::Client(command) => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            return runtime.block_on(async { command.run(&client.connect().await?).await });
        }
        Command::Token(command) => command.run(client.json)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "ysearch", &mut script);
            output::print(io::read_to_string(&script[..])?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[test]
fn the_command_tree_is_consistent() {
    Arguments::command().debug_assert();
}
