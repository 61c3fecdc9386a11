//! `purge`.

use std::time::Duration;

use anyhow::Context;
use clap::Args;

use super::progress;
use super::settings::{Servers, duration};
use crate::service::Purged;

#[derive(Args)]
pub struct Purge {
    /// How long a cart must have gone unchanged, such as 90d
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    idle_for: Duration,
    /// Only users whose id starts with this
    #[arg(long)]
    prefix: Option<String>,
    /// Also delete the carts of users who have lists, with those lists
    #[arg(long)]
    with_lists: bool,
    /// Count the carts, and delete nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    servers: Servers,
}

impl Purge {
    pub async fn run(self) -> anyhow::Result<()> {
        let carts = self.servers.connect().await?;
        let bar = progress::bar("carts", None);
        let prefix = self.prefix.unwrap_or_default();
        let purged = carts
            .purge(self.idle_for, &prefix, self.with_lists, self.dry_run, |purged| bar.set_position(purged.deleted))
            .await;
        let Purged { deleted, kept } = purged.context("stopped early; run it again to go on")?;
        let verb = if self.dry_run { "that would be deleted" } else { "deleted" };
        progress::summarize(
            &bar,
            format_args!("Carts {verb}: {deleted}. Kept because they changed meanwhile: {kept}."),
        );
        Ok(())
    }
}
