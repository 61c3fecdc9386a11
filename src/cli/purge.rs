//! `purge`.

use std::time::Duration;

use anyhow::Context;
use clap::{ArgGroup, Args};

use super::progress;
use super::settings::{Servers, duration};
use crate::service::{Carts, Purged};

const STOPPED: &str = "stopped early; run it again to go on";

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).multiple(true)))]
pub struct Purge {
    /// Delete the carts that have gone unchanged for this long, such as 90d, with their checkouts
    #[arg(long, group = "what", value_parser = duration, value_name = "DURATION")]
    idle_for: Option<Duration>,
    /// Delete the checkouts that were opened longer ago than this, such as 2y, unless they have a live hold
    #[arg(long, group = "what", value_parser = duration, value_name = "DURATION")]
    checkouts_older_than: Option<Duration>,
    /// Only users whose id starts with this
    #[arg(long)]
    prefix: Option<String>,
    /// Also delete the carts of users who have lists, with those lists
    #[arg(long, requires = "idle_for")]
    with_lists: bool,
    /// Count, and delete nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    servers: Servers,
}

impl Purge {
    pub async fn run(self) -> anyhow::Result<()> {
        let carts = self.servers.connect().await?;
        if let Some(idle_for) = self.idle_for {
            self.purge_carts(&carts, idle_for).await.context(STOPPED)?;
        }
        if let Some(older_than) = self.checkouts_older_than {
            self.purge_checkouts(&carts, older_than).await.context(STOPPED)?;
        }
        Ok(())
    }

    async fn purge_carts(&self, carts: &Carts, idle_for: Duration) -> anyhow::Result<()> {
        let bar = progress::bar("carts", None);
        let show = |purged: Purged| bar.set_position(purged.deleted);
        let Purged { deleted, kept } =
            carts.purge(idle_for, self.prefix(), self.with_lists, self.dry_run, show).await?;
        let verb = self.verb();
        progress::summarize(
            &bar,
            format_args!("Carts {verb}: {deleted}. Kept because they changed meanwhile: {kept}."),
        );
        Ok(())
    }

    async fn purge_checkouts(&self, carts: &Carts, older_than: Duration) -> anyhow::Result<()> {
        let bar = progress::bar("checkouts", None);
        let show = |purged: Purged| bar.set_position(purged.deleted);
        let Purged { deleted, kept } = carts.purge_checkouts(older_than, self.prefix(), self.dry_run, show).await?;
        let verb = self.verb();
        progress::summarize(
            &bar,
            format_args!("Checkouts {verb}: {deleted}. Kept because they are held or in use: {kept}."),
        );
        Ok(())
    }

    fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or_default()
    }

    fn verb(&self) -> &'static str {
        if self.dry_run { "that would be deleted" } else { "deleted" }
    }
}
