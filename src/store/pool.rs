//! A pool of connections that follows its URL's login. The driver's pool keeps the password that it was made with.

use std::sync::{Arc, Mutex, OnceLock};

use futures_util::FutureExt;
use mysql_async::{Conn, Opts};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::MySqlUrl;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    url: MySqlUrl,
    current: Mutex<Current>,
    /// The runtime that used the pool first. The driver keeps a task there, which has to outlive the other users.
    home: OnceLock<Handle>,
}

struct Current {
    pool: mysql_async::Pool,
    changes: watch::Receiver<Opts>,
}

impl Pool {
    pub fn new(url: &MySqlUrl) -> Self {
        let changes = url.changes();
        let current = Current { pool: mysql_async::Pool::new(url.pooled()), changes };
        Self(Arc::new(Shared { url: url.clone(), current: current.into(), home: OnceLock::new() }))
    }

    pub async fn get_conn(&self) -> mysql_async::Result<Conn> {
        self.current().get_conn().await
    }

    /// A pool that has been replaced closes once its connections are back.
    fn current(&self) -> mysql_async::Pool {
        let home = self.0.home.get_or_init(Handle::current);
        let mut current = self.0.current.lock().unwrap();
        if current.changes.has_changed().unwrap_or(false) {
            current.changes.mark_unchanged();
            current.pool = mysql_async::Pool::new(self.0.url.pooled());
            // The first attempt to get a connection starts the driver's task.
            let _at_home = home.enter();
            current.pool.get_conn().now_or_never();
        }
        current.pool.clone()
    }
}
