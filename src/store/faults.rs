//! The states and settings in which MySQL cannot be relied on.

use super::errors::refuses_login;
use super::server::THIS_SERVER;
use super::{Store, StoreError, sql};
use crate::fault::Fault;

const LOGS_STATEMENTS: &str = "@@log_bin AND @@GLOBAL.binlog_format = 'STATEMENT'";
/// With a binlog, mode 1 counts on the binlog to say what was committed. MariaDB's mode 3 does not.
const IS_DURABLE: &str = "@@innodb_flush_log_at_trx_commit = 3 \
    OR (@@innodb_flush_log_at_trx_commit = 1 AND (NOT @@log_bin OR @@sync_binlog = 1))";

impl StoreError {
    /// For a statement that any working server would have run.
    pub fn fault(&self) -> Fault {
        match self {
            Self::ReadOnly => Fault::MYSQL_READ_ONLY,
            _ if refuses_login(self) => Fault::MYSQL_LOGIN_REFUSED,
            _ => Fault::MYSQL_DOWN,
        }
    }
}

impl Store {
    pub async fn faults(&self) -> Vec<Fault> {
        let select = sql::query("faults", format_args!("SELECT {LOGS_STATEMENTS}, {IS_DURABLE}"));
        let row = match self.read(vec![select]).await {
            Ok(mut results) => results.next_row::<(bool, bool)>().ok().flatten(),
            Err(error) => return vec![error.fault()],
        };
        let Some((logs_statements, is_durable)) = row else { return vec![Fault::MYSQL_DOWN] };
        let has_several_writers = self.seems_to_fail_over().await && self.url.leads_to_several_writers().await;
        let faults = [
            (logs_statements, Fault::MYSQL_STATEMENT_BINLOG),
            (!is_durable, Fault::MYSQL_NOT_DURABLE),
            (has_several_writers, Fault::MYSQL_SEVERAL_WRITERS),
        ];
        faults.into_iter().filter_map(|(applies, fault)| applies.then_some(fault)).collect()
    }

    /// Several writers look like one failover after another, so only then is it worth opening connections to compare.
    async fn seems_to_fail_over(&self) -> bool {
        let select = format!("SELECT resync_due IS NOT NULL OR server <> {THIS_SERVER} FROM cartback_fence");
        let results = self.read(vec![sql::query("is_failing_over", select)]).await;
        results.is_ok_and(|mut results| matches!(results.next_row(), Ok(Some(true))))
    }
}
