//! `import`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use super::progress;
use super::settings::Servers;
use crate::service::Imported;
use crate::store::{MySqlUrl, OldTable};

#[derive(Args)]
pub struct Import {
    /// The database that holds the old table
    #[arg(long, env = "CARTBACK_IMPORT_FROM", hide_env_values = true, value_name = "MYSQL_URL")]
    from: String,
    /// PEM certificates to trust for that database; turns TLS on
    #[arg(long, env = "CARTBACK_IMPORT_FROM_CA_FILE", value_name = "FILE")]
    from_ca_file: Option<PathBuf>,
    /// A SELECT of user id, product id and quantity, with rows in any order
    #[arg(long, value_name = "SQL")]
    query: String,
    #[command(flatten)]
    servers: Servers,
}

impl Import {
    pub async fn run(self) -> anyhow::Result<()> {
        let from = MySqlUrl::parse(&self.from, self.from_ca_file.as_deref()).context("--from is not valid")?;
        let carts = self.servers.connect().await?;
        let bar = progress::bar("carts", None);
        let table = OldTable::open(&from, &self.query).await?;
        let report = |imported: &Imported| {
            bar.set_position(imported.carts + imported.skipped_carts);
            for complaint in &imported.complaints {
                bar.suspend(|| eprintln!("bad row: {complaint}"));
            }
        };
        let imported = carts.import(table, report).await.context("stopped early; run it again to go on")?;
        let Imported { carts, rows, skipped_carts, bad_rows, .. } = imported;
        progress::summarize(
            &bar,
            format_args!(
                "Carts imported: {carts}, from {rows} rows. \
                 Users who already had a cart: {skipped_carts}. Bad rows: {bad_rows}."
            ),
        );
        Ok(())
    }
}
