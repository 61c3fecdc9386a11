//! `migrate`.

use super::settings::{MySql, migrate};

pub async fn run(mysql: &MySql) -> anyhow::Result<()> {
    let applied = migrate(&mysql.url()?).await?;
    println!("The tables are up to date. Migrations applied: {applied}.");
    Ok(())
}
