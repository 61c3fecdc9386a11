//! `import`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use indicatif::{HumanCount, ProgressBar};

use super::progress;
use super::settings::Servers;
use crate::service::{Imported, Source};
use crate::store::{MySqlUrl, OldTable};

#[derive(Args)]
pub struct Import {
    /// A file with a cart on each line, as JSON; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "query")]
    file: Option<PathBuf>,
    /// The database that holds the old table
    #[arg(long, env = "CARTBACK_IMPORT_FROM", hide_env_values = true, value_name = "MYSQL_URL")]
    from: Option<String>,
    /// PEM certificates to trust for that database; turns TLS on
    #[arg(long, env = "CARTBACK_IMPORT_FROM_CA_FILE", value_name = "FILE")]
    from_ca_file: Option<PathBuf>,
    /// A SELECT of user id, product id and quantity; then any of attributes, metadata, cart_metadata, added_at and
    /// updated_at
    #[arg(long, value_name = "SQL", requires = "from", required_unless_present = "file")]
    query: Option<String>,
    /// Also replace the carts that an earlier import brought in, and nobody has changed since
    #[arg(long)]
    refresh: bool,
    /// Report what would be imported and everything that is bad, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    servers: Servers,
}

impl Import {
    pub async fn run(self) -> anyhow::Result<()> {
        match (&self.file, &self.from, &self.query) {
            (Some(path), ..) => self.import_file(path).await,
            (None, Some(from), Some(query)) => self.import_table(from, query).await,
            _ => unreachable!("the arguments require a file, or a database and a query"),
        }
    }

    async fn import_table(&self, from: &str, query: &str) -> anyhow::Result<()> {
        let from = MySqlUrl::parse(from, self.from_ca_file.as_deref()).context("--from is not valid")?;
        let bar = progress::bar("carts", None);
        let table = async { Ok(Source::Table(Box::new(OldTable::open(&from, query).await?))) };
        let imported = self.import(table, &bar, |carts| bar.set_position(carts)).await?;

        let Imported { rows, bad_rows, left_out_carts, .. } = imported;
        let (taken, skipped) = self.counts(&imported);
        let bad = format!("Bad rows: {bad_rows}. Carts left out for them: {left_out_carts}.");
        progress::summarize(&bar, format_args!("{taken}, from {rows} rows. {skipped} {bad}"));
        check(&imported, "some rows are bad: repair them, or leave them out of --query, and run it again")
    }

    async fn import_file(&self, path: &Path) -> anyhow::Result<()> {
        let (file, size) = open(path).with_context(|| format!("cannot open --file {}", path.display()))?;
        let bar = progress::file_bar(size);
        let file = async { Ok(Source::File(Box::new(bar.wrap_read(file)))) };
        let imported = self.import(file, &bar, |carts| bar.set_message(format!("{} carts", HumanCount(carts)))).await?;

        let (taken, skipped) = self.counts(&imported);
        progress::summarize(&bar, format_args!("{taken}. {skipped} Bad lines: {}.", imported.bad_rows));
        check(&imported, "some lines are bad, and were left out: repair them, and run it again with --refresh")
    }

    /// `source` is opened last, since a query's rows do not wait for long.
    async fn import(
        &self,
        source: impl Future<Output = anyhow::Result<Source>>,
        bar: &ProgressBar,
        show_carts: impl Fn(u64),
    ) -> anyhow::Result<Imported> {
        let report = |imported: &Imported| {
            show_carts(imported.carts + imported.skipped_carts + imported.current_carts);
            for complaint in &imported.complaints {
                bar.suspend(|| eprintln!("{complaint}"));
            }
        };
        if self.dry_run {
            let mysql = self.servers.mysql.url()?;
            Imported::dry_run(source.await?, self.refresh, self.servers.carts.limits(), &mysql, report).await
        } else {
            let carts = self.servers.connect().await?;
            carts.import(source.await?, self.refresh, report).await.context("stopped early; run it again to go on")
        }
    }

    /// In words: the carts that were taken, and those that were not.
    fn counts(&self, Imported { carts, skipped_carts, current_carts, .. }: &Imported) -> (String, String) {
        let would_be = if self.dry_run { "that would be " } else { "" };
        if !self.refresh {
            return (
                format!("Carts {would_be}imported: {carts}"),
                format!("Users who already had a cart: {skipped_carts}."),
            );
        }
        let current = if self.dry_run { String::new() } else { format!("Already up to date: {current_carts}. ") };
        let skipped = format!("{current}Users whose cart has changed here: {skipped_carts}.");
        (format!("Carts {would_be}imported or refreshed: {carts}"), skipped)
    }
}

/// With its size, unless it is a pipe.
fn open(path: &Path) -> std::io::Result<(Box<dyn Read + Send>, Option<u64>)> {
    if path == Path::new("-") {
        return Ok((Box::new(std::io::stdin()), None));
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    Ok((Box::new(file), metadata.is_file().then_some(metadata.len())))
}

fn check(imported: &Imported, if_some_are_bad: &'static str) -> anyhow::Result<()> {
    ensure!(
        imported.unstored_carts == 0,
        "some carts are in Redis but could not be stored: `cartback status` says why"
    );
    ensure!(imported.bad_rows == 0, if_some_are_bad);
    Ok(())
}
