//! Follows the files that hold the servers' URLs, so that a password can change without a restart.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use super::settings::secret;
use crate::cache::{Cache, RedisUrl};
use crate::store::MySqlUrl;

const REREAD_EVERY: Duration = Duration::from_secs(1);

pub enum Login {
    Redis(RedisUrl, Cache),
    MySql(MySqlUrl),
}

impl Login {
    /// A new login counts once its server has taken it. So the file may change before the server does, and a file
    /// that is half written does no harm.
    pub async fn follow(self, file: PathBuf) {
        let setting = format!("{}_FILE", self.variable());
        let mut logged_cause = None;
        loop {
            tokio::time::sleep(REREAD_EVERY).await;
            let adopted = self.adopt(file.clone()).await.map_err(|error| format!("{error:#}"));
            match &adopted {
                Ok(true) => tracing::info!(setting, "the file has changed, and new connections use the new login"),
                Err(cause) if Some(cause) != logged_cause.as_ref() => {
                    tracing::error!(setting, cause, "the file cannot be used, so the login stays as it was");
                }
                _ => {}
            }
            logged_cause = adopted.err();
        }
    }

    /// Says whether the login has changed.
    async fn adopt(&self, file: PathBuf) -> anyhow::Result<bool> {
        let variable = self.variable();
        // On a thread of its own, because a mounted secret can be slow to read.
        let read = tokio::task::spawn_blocking(move || secret(variable, &None, &Some(file)));
        let text = read.await??.context("it is empty")?;
        match self {
            Self::MySql(url) => url.adopt_login(&MySqlUrl::parse(&text, None)?).await,
            Self::Redis(url, cache) => {
                let has_changed = url.adopt_logins(&RedisUrl::parse(&text, None)?).await?;
                if has_changed {
                    cache.reconnect();
                }
                Ok(has_changed)
            }
        }
    }

    fn variable(&self) -> &'static str {
        match self {
            Self::Redis(..) => "CARTBACK_REDIS_URL",
            Self::MySql(_) => "CARTBACK_MYSQL_URL",
        }
    }
}
