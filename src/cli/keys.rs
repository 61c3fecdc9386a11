//! The bearer keys' settings, and their rotation.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;

use super::settings::secret;
use crate::api::{ApiKeys, Role};

const MIN_KEY_CHARS: usize = 16;
const REREAD_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Args)]
#[command(next_help_heading = "Keys")]
pub struct KeySettings {
    /// Bearer keys for carts: comma-separated, 16 or more characters each
    #[arg(long, env = "CARTBACK_STOREFRONT_KEYS", hide_env_values = true, value_name = "KEYS")]
    storefront_keys: Option<String>,
    /// A file that holds the storefront keys
    #[arg(long, env = "CARTBACK_STOREFRONT_KEYS_FILE", value_name = "FILE")]
    storefront_keys_file: Option<PathBuf>,
    /// Bearer keys for carts and checkouts
    #[arg(long, env = "CARTBACK_CHECKOUT_KEYS", hide_env_values = true, value_name = "KEYS")]
    checkout_keys: Option<String>,
    /// A file that holds the checkout keys
    #[arg(long, env = "CARTBACK_CHECKOUT_KEYS_FILE", value_name = "FILE")]
    checkout_keys_file: Option<PathBuf>,
    /// Bearer keys for everything
    #[arg(long, env = "CARTBACK_ADMIN_KEYS", hide_env_values = true, value_name = "KEYS")]
    admin_keys: Option<String>,
    /// A file that holds the admin keys
    #[arg(long, env = "CARTBACK_ADMIN_KEYS_FILE", value_name = "FILE")]
    admin_keys_file: Option<PathBuf>,
    /// Bearer keys for every GET, and nothing else
    #[arg(long, env = "CARTBACK_READ_KEYS", hide_env_values = true, value_name = "KEYS")]
    read_keys: Option<String>,
    /// A file that holds the read keys
    #[arg(long, env = "CARTBACK_READ_KEYS_FILE", value_name = "FILE")]
    read_keys_file: Option<PathBuf>,
}

impl KeySettings {
    pub fn read(&self) -> anyhow::Result<Vec<(String, Role)>> {
        let mut keys = Vec::new();
        for (role, list, file) in [
            (Role::Storefront, &self.storefront_keys, &self.storefront_keys_file),
            (Role::Checkout, &self.checkout_keys, &self.checkout_keys_file),
            (Role::Admin, &self.admin_keys, &self.admin_keys_file),
            (Role::Read, &self.read_keys, &self.read_keys_file),
        ] {
            let name = format!("CARTBACK_{}_KEYS", role.name().to_uppercase());
            let list = secret(&name, list, file)?.unwrap_or_default();
            for key in list.split([',', '\n']).map(str::trim).filter(|key| !key.is_empty()) {
                ensure!(
                    key.chars().count() >= MIN_KEY_CHARS,
                    "{name} has a key shorter than {MIN_KEY_CHARS} characters: make one with `openssl rand -hex 24`"
                );
                keys.push((key.to_owned(), role));
            }
        }
        ensure!(
            !keys.is_empty(),
            "no key is set: set CARTBACK_STOREFRONT_KEYS, CARTBACK_CHECKOUT_KEYS, CARTBACK_ADMIN_KEYS \
             or CARTBACK_READ_KEYS"
        );
        Ok(keys)
    }

    /// Keeps `keys` as the files have them. A change counts once two readings agree, so that a file which is
    /// half written locks nobody out. Files that cannot be used leave the keys as they are.
    pub async fn follow(self, keys: ApiKeys) {
        let mut previous = self.reread().await;
        let mut in_force = None;
        loop {
            tokio::time::sleep(REREAD_EVERY).await;
            let reading = self.reread().await;
            if reading == previous && in_force.as_ref() != Some(&reading) {
                match &reading {
                    Ok(read) if keys.replace(read) => tracing::info!(keys = read.len(), "the keys have changed"),
                    Ok(_) => {}
                    Err(cause) => tracing::error!(cause, "the key files cannot be used, so the keys stay as they were"),
                }
                in_force = Some(reading.clone());
            }
            previous = reading;
        }
    }

    /// On a thread of its own, because a mounted secret can be slow to read.
    async fn reread(&self) -> Result<Vec<(String, Role)>, String> {
        let settings = self.clone();
        let read = tokio::task::spawn_blocking(move || settings.read()).await;
        read.map_err(|error| error.to_string())?.map_err(|error| format!("{error:#}"))
    }
}
