//! `flush` and `resync`.

use anyhow::{Context, ensure};
use indicatif::ProgressBar;

use super::progress;
use super::settings::{Servers, migrate};
use crate::outage::Unavailable;
use crate::service::Tally;
use crate::store::Store;

pub async fn flush(servers: &Servers) -> anyhow::Result<()> {
    let carts = servers.connect().await?;
    let bar = progress::bar("carts", Some(carts.status().await?.backlog.dirty_carts));
    report(&bar, carts.flusher.drain(|tally| bar.set_position(tally.total())).await)
}

pub async fn resync(servers: &Servers) -> anyhow::Result<()> {
    // Before anything else, since the recovery that connecting may start has to look at every cached cart.
    let mysql = servers.mysql.url()?;
    migrate(&mysql).await?;
    Store::connect(&mysql).await?.begin_resync().await?;
    let carts = servers.connect().await?;
    let bar = progress::bar("carts", None);
    report(&bar, carts.flusher.finish_resync(|tally| bar.set_position(tally.total())).await)
}

fn report(bar: &ProgressBar, tally: Result<Tally, Unavailable>) -> anyhow::Result<()> {
    let Tally { stored_carts, current_carts, failed_carts } = tally.context("stopped early; run it again")?;
    progress::summarize(
        bar,
        format_args!("Carts stored: {stored_carts}. Already stored: {current_carts}. Failed: {failed_carts}."),
    );
    ensure!(failed_carts == 0, "some carts could not be stored: `cartback status` says why");
    Ok(())
}
