//! `flume-clickhouse`: the sink's pipeline, run from a shell on the agent's own `flume.conf`.

mod check;
mod conf;
mod delivery;
mod infer;
mod input;
mod load;
mod preview;
mod rejected;
mod replay;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use conf::{ConfArgs, SinkConf};
use terminal::{Page, Report, print};

/// An error is a message for the user.
type Result<T, E = String> = std::result::Result<T, E>;

#[derive(Parser)]
#[command(version, about)]
#[command(
    after_help = "Exit status: 0 for success, 1 if events were set aside or a check failed, 2 for usage or set-up."
)]
struct Args {
    #[command(subcommand)]
    command: Command,
    /// Prints one JSON object instead of text
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    conf: ConfArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Checks the config, the servers and the table, and looks for known traps
    Check,
    /// Shows sample events as they would be stored, and writes nothing
    Preview(preview::PreviewArgs),
    /// Drafts a CREATE TABLE and the sink's keys from sample events, without a server
    Infer(infer::InferArgs),
    /// Loads files into the table, with the sink's mapping and guarantees
    Load(load::LoadArgs),
    /// Lists the dead letters by reason
    Rejected,
    /// Sends the dead letters again, and keeps those that still fail
    Replay(replay::ReplayArgs),
}

fn main() -> ExitCode {
    let args = Args::parse();
    terminal::start_log();
    ExitCode::from(run(&args).unwrap_or_else(|error| {
        log::error!("{error}");
        print(&Failed { error }, args.json)
    }))
}

fn run(args: &Args) -> Result<u8> {
    let conf = SinkConf::read(&args.conf)?;
    Ok(match &args.command {
        Command::Check => print(&check::run(conf.required()?), args.json),
        Command::Preview(preview) => print(&preview::run(&conf, preview)?, args.json),
        Command::Infer(infer) => print(&infer::run(conf, infer)?, args.json),
        Command::Replay(replay) => print(&replay::run(&conf, replay)?, args.json),
        Command::Load(load) => print(&load::run(conf, load)?, args.json),
        Command::Rejected => print(&rejected::run(&conf)?, args.json),
    })
}

#[derive(serde::Serialize)]
struct Failed {
    error: String,
}

impl Report for Failed {
    fn describe(&self, _: &mut Page) {}

    fn exit_code(&self) -> u8 {
        2
    }
}
