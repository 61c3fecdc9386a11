//! No cache: one prepared upsert and one prepared select for each write.

use mysql_async::Pool;
use mysql_async::prelude::Queryable;

use super::{Design, Lines, SELECT, UPSERT};

pub struct Direct(pub Pool);

impl Design for Direct {
    async fn get(&self, user: &str) -> Lines {
        self.0.get_conn().await.unwrap().exec(SELECT, (user,)).await.unwrap()
    }

    async fn set(&self, user: &str, product: &str, quantity: u32) -> Lines {
        let mut connection = self.0.get_conn().await.unwrap();
        connection.exec_drop(UPSERT, (user, product, quantity)).await.unwrap();
        connection.exec(SELECT, (user,)).await.unwrap()
    }
}
