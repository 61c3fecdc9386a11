//! The command line: settings, and a file per command.

mod acks;
mod dev;
mod flush;
mod import;
mod keys;
mod listen;
mod logins;
mod logs;
mod migrate;
mod progress;
mod purge;
mod serve;
mod settings;
mod signals;
mod status;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use self::settings::{MySql, Servers};

/// A shopping-cart service: Redis in front, MySQL behind, and no acknowledged write lost
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: logs::Logs,
}

#[derive(Subcommand)]
enum Command {
    /// Apply pending migrations, then run the API and the flusher
    Serve(serve::Serve),
    /// Run the flusher alone, with /healthz, /readyz and /metrics
    Worker(serve::Worker),
    /// Start a private Redis and MySQL, then serve with the admin key `dev`
    Dev(dev::Dev),
    /// Apply pending migrations and exit
    Migrate(MySql),
    /// Store every cart that is dirty now
    Flush(Servers),
    /// Show the ack, what the tables do not have yet, and any faults of the servers
    Status(status::Status),
    /// Copy carts from a shop's old table, or from a file
    Import(import::Import),
    /// Delete carts that have not changed for a long time, or old checkouts
    Purge(purge::Purge),
    /// Store every cached cart again, after MySQL was restored
    Resync(Servers),
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            error.exit()
        }
        Err(error) => {
            let message = error.to_string();
            let cause = message.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
            eprintln!("{}; see --help", one_line(&cause.collect::<Vec<_>>().join(" ")));
            return ExitCode::from(2);
        }
    };
    cli.logs.start();
    match actix_web::rt::System::new().block_on(run(cli.command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", one_line(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(command) => command.run().await,
        Command::Worker(command) => command.run().await,
        Command::Dev(command) => command.run().await,
        Command::Migrate(mysql) => migrate::run(&mysql).await,
        Command::Flush(servers) => flush::flush(&servers).await,
        Command::Status(command) => command.run().await,
        Command::Import(command) => command.run().await,
        Command::Purge(command) => command.run().await,
        Command::Resync(servers) => flush::resync(&servers).await,
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
