//! The states and settings in which MySQL cannot be relied on.

use super::{Store, StoreError, sql};
use crate::fault::Fault;

impl Store {
    pub async fn faults(&self) -> Vec<Fault> {
        let select = "SELECT @@log_bin AND @@GLOBAL.binlog_format = 'STATEMENT', @@innodb_flush_log_at_trx_commit <> 1";
        let row = match self.read(vec![sql::query("faults", select)]).await {
            Ok(mut results) => results.next_row().ok().flatten(),
            Err(StoreError::ReadOnly) => return vec![Fault::MYSQL_READ_ONLY],
            Err(_) => None,
        };
        let Some((logs_statements, syncs_late)) = row else { return vec![Fault::MYSQL_DOWN] };
        let faults = [(logs_statements, Fault::MYSQL_STATEMENT_BINLOG), (syncs_late, Fault::MYSQL_NOT_DURABLE)];
        faults.into_iter().filter_map(|(applies, fault): (bool, _)| applies.then_some(fault)).collect()
    }
}
