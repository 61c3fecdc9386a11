//! States of Redis and MySQL that stop the service or put writes at risk, each with its fix.

use std::fmt;

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
pub struct Fault {
    #[schema(example = "mysql_read_only")]
    pub name: &'static str,
    /// What is wrong, and how to fix it.
    pub detail: &'static str,
}

impl Fault {
    pub const REDIS_DOWN: Self =
        Self { name: "redis_down", detail: "a Redis primary does not answer: bring it back, or promote its replica" };
    pub const REDIS_NOT_SAVING: Self = Self {
        name: "redis_not_saving",
        detail: "Redis refuses writes because a BGSAVE or its append-only file failed: \
                 free its disk, or turn snapshots off with `save \"\"`",
    };
    pub const REDIS_LACKS_REPLICAS: Self = Self {
        name: "redis_lacks_replicas",
        detail: "Redis refuses writes because it has too few replicas: bring one back, or lower `min-replicas-to-write`",
    };
    pub const REDIS_FULL: Self = Self {
        name: "redis_full",
        detail: "Redis refuses writes because it is full: raise `maxmemory`, or set `maxmemory-policy volatile-lru`",
    };
    pub const MYSQL_DOWN: Self = Self {
        name: "mysql_down",
        detail: "MySQL does not answer, or refuses the connection: bring it back, or check its URL",
    };
    pub const MYSQL_READ_ONLY: Self = Self {
        name: "mysql_read_only",
        detail: "MySQL is read-only: point CARTBACK_MYSQL_URL at the primary, or set `read_only=OFF`",
    };
    pub const MYSQL_STATEMENT_BINLOG: Self = Self {
        name: "mysql_statement_binlog",
        detail: "MySQL refuses cartback's writes under `binlog_format=STATEMENT`: set `binlog_format=ROW`",
    };
    pub const MYSQL_NOT_DURABLE: Self = Self {
        name: "mysql_not_durable",
        detail: "MySQL answers before its disk has a commit, so a crash can lose writes: \
                 set `innodb_flush_log_at_trx_commit=1`, and with a binlog also `sync_binlog=1`",
    };
    pub const MYSQL_LOGIN_REFUSED: Self = Self {
        name: "mysql_login_refused",
        detail: "MySQL refuses cartback's login: put the current password in CARTBACK_MYSQL_URL_FILE, \
                 or restart with it in CARTBACK_MYSQL_URL",
    };
    pub const MYSQL_SEVERAL_WRITERS: Self = Self {
        name: "mysql_several_writers",
        detail: "the MySQL URL leads to several servers that take writes, and they do not share their locks: \
                 send all of cartback's connections to one of them",
    };
    pub const OTHER_SHOP: Self = Self {
        name: "other_shop",
        detail: "Redis holds the carts of another database under this prefix: give each its own CARTBACK_KEY_PREFIX",
    };
    pub const OTHER_DATABASE: Self = Self {
        name: "other_database",
        detail: "instances on another copy of this database are using this Redis and prefix: \
                 point CARTBACK_MYSQL_URL at theirs, or give the copy a Redis or a CARTBACK_KEY_PREFIX of its own",
    };

    pub const ALL: [Self; 12] = [
        Self::REDIS_DOWN,
        Self::REDIS_NOT_SAVING,
        Self::REDIS_LACKS_REPLICAS,
        Self::REDIS_FULL,
        Self::MYSQL_DOWN,
        Self::MYSQL_READ_ONLY,
        Self::MYSQL_STATEMENT_BINLOG,
        Self::MYSQL_NOT_DURABLE,
        Self::MYSQL_LOGIN_REFUSED,
        Self::MYSQL_SEVERAL_WRITERS,
        Self::OTHER_SHOP,
        Self::OTHER_DATABASE,
    ];

    pub fn stops_commits(self) -> bool {
        [
            Self::MYSQL_DOWN,
            Self::MYSQL_READ_ONLY,
            Self::MYSQL_STATEMENT_BINLOG,
            Self::MYSQL_LOGIN_REFUSED,
            Self::MYSQL_SEVERAL_WRITERS,
        ]
        .contains(&self)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.detail)
    }
}
