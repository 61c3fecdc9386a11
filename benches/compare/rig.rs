//! The servers, their carts, and one checked, timed run.

use std::process::Command;

use cartback::dev::{DURABLE, MySqlServer};
use futures_util::{StreamExt, stream};
use tempfile::TempDir;

use crate::support::{Api, Database, Instance, Redis, cartback, eventually, run, scratch};
use crate::wrk::{Load, Timing};
use crate::{baselines, median};

const WARM_UP_SECONDS: u64 = 2;
/// After a run, this many carts are compared between MySQL and the API.
const CHECKED_CARTS: usize = 10_000;
const CHECKED_LINES: usize = 100_000;

/// The carts of users `<prefix>0` and up, with lines `product-0` and up.
#[derive(Clone, Copy)]
pub struct Carts {
    pub prefix: &'static str,
    pub users: usize,
    pub lines: usize,
}

impl Carts {
    pub const HEADLINE: Self = Self { prefix: "user", users: 10_000, lines: 8 };

    pub fn select(&self) -> String {
        let Self { prefix, users, lines } = self;
        format!(
            "SELECT CONCAT('{prefix}', u.n) AS user_id, CONCAT('product-', l.n) AS product_id, 1 AS quantity \
             FROM numbers AS u JOIN numbers AS l WHERE u.n < {users} AND l.n < {lines}"
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Ceiling,
    Direct,
    Textbook,
    Cartback,
    MySqlAck,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ceiling => "ceiling",
            Self::Direct => "direct",
            Self::Textbook => "textbook",
            Self::Cartback => "cartback",
            Self::MySqlAck => "cartback, mysql ack",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Figures {
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    /// For each 1,000 requests.
    pub statements: f64,
    pub rows_written: f64,
    pub peak_memory: f64,
}

pub struct Rig {
    pub seconds: u64,
    pub turns: usize,
    pub redis: Redis,
    pub ours: Database,
    pub direct: Database,
    textbook: Database,
    _mysql: (MySqlServer, TempDir),
}

impl Rig {
    pub async fn start(seconds: u64, turns: usize) -> Self {
        let folder = scratch();
        let mysql = MySqlServer::start(folder.path(), &["--innodb-buffer-pool-size=1G"]).await.unwrap();
        let (ours, direct, textbook) =
            (Database::on(&mysql).await, Database::on(&mysql).await, Database::on(&mysql).await);
        direct.run(baselines::TABLE).await;
        textbook.run(baselines::TABLE).await;
        direct.run("CREATE TABLE numbers (n INT PRIMARY KEY); INSERT INTO numbers VALUES (0)").await;
        for bit in 0..20 {
            direct.run(&format!("INSERT INTO numbers SELECT n + {} FROM numbers", 1 << bit)).await;
        }
        Self {
            seconds,
            turns,
            redis: Redis::standalone(DURABLE).await,
            ours,
            direct,
            textbook,
            _mysql: (mysql, folder),
        }
    }

    pub fn cartback(&self, arguments: &[&str]) -> Command {
        let mut command = cartback(&self.redis.url, &self.ours.url);
        command.args(arguments);
        command
    }

    /// Stores the carts for cartback alone.
    pub async fn import(&self, carts: Carts) {
        run(self.cartback(&["import", "--from", &self.direct.url, "--query", &carts.select()])).await.ok();
    }

    pub async fn store_for_baselines(&self, carts: Carts) {
        for database in [&self.direct, &self.textbook] {
            self.direct.run(&format!("INSERT INTO {}.cartback_items {}", database.name, carts.select())).await;
        }
    }

    pub async fn store(&self, carts: Carts) {
        self.import(carts).await;
        self.store_for_baselines(carts).await;
    }

    fn database(&self, contender: Contender) -> &Database {
        match contender {
            Contender::Ceiling | Contender::Direct => &self.direct,
            Contender::Textbook => &self.textbook,
            Contender::Cartback | Contender::MySqlAck => &self.ours,
        }
    }

    pub async fn serve(&self, contender: Contender) -> Instance {
        Instance::start(self.server_command(contender)).await
    }

    /// Only the first flushes, because two of the textbook's flushers would overwrite each other.
    async fn serve_several(&self, contender: Contender, count: usize) -> Vec<Instance> {
        let mut servers = vec![self.serve(contender).await];
        while servers.len() < count {
            let mut command = self.server_command(contender);
            command.env("CARTBACK_NO_FLUSH", "true");
            servers.push(Instance::start(command).await);
        }
        servers
    }

    fn server_command(&self, contender: Contender) -> Command {
        match contender {
            Contender::Cartback => self.cartback(&["serve"]),
            Contender::MySqlAck => self.cartback(&["serve", "--ack=mysql"]),
            baseline => {
                let mut command = Command::new(std::env::current_exe().unwrap());
                command
                    .env("CARTBACK_REDIS_URL", &self.redis.url)
                    .env("CARTBACK_MYSQL_URL", &self.database(baseline).url);
                command.args(["--serve", baseline.name()]);
                command
            }
        }
    }

    /// Runs the contenders in turns, and returns the medians of each.
    pub async fn compare(&self, load: Load, contenders: &[Contender]) -> Vec<Figures> {
        let mut runs = vec![Vec::new(); contenders.len()];
        for _ in 0..self.turns {
            for (runs, &contender) in runs.iter_mut().zip(contenders) {
                let servers = self.serve_several(contender, load.instances).await;
                runs.push(self.measure(&servers, contender, load).await);
            }
        }
        runs.iter().map(|runs| medians(runs)).collect()
    }

    pub async fn measure(&self, servers: &[Instance], contender: Contender, load: Load) -> Figures {
        load.run(servers, WARM_UP_SECONDS).await;
        let before = self.mysql_work().await;
        let timing: Timing = load.run(servers, self.seconds).await;
        let after = self.mysql_work().await;
        let peak_memory = servers[0].peak_memory();
        if contender != Contender::Ceiling {
            check_agreement(&servers[0], self.database(contender), load.carts).await;
        }
        eprintln!(
            "{} on {}, {}: {:.0} requests/s, p99 {:.1} ms",
            load.kind,
            load.carts.prefix,
            contender.name(),
            timing.rate(),
            timing.p99_ms
        );
        let [statements, rows_written] = [0, 1].map(|kind| (after[kind] - before[kind]) * 1000.0 / timing.requests);
        Figures {
            rate: timing.rate(),
            p50_ms: timing.p50_ms,
            p99_ms: timing.p99_ms,
            statements,
            rows_written,
            peak_memory,
        }
    }

    /// Statements run and rows written, so far.
    async fn mysql_work(&self) -> [f64; 2] {
        let status: Vec<(String, String)> = self.ours.rows("SHOW GLOBAL STATUS").await;
        let sum = |names: &[&str]| {
            status
                .iter()
                .filter(|(name, _)| names.contains(&&**name))
                .map(|(_, value)| value.parse::<f64>().unwrap())
                .sum()
        };
        [sum(&["Questions"]), sum(&["Innodb_rows_inserted", "Innodb_rows_updated", "Innodb_rows_deleted"])]
    }
}

pub fn medians(runs: &[Figures]) -> Figures {
    let of = |figure: fn(&Figures) -> f64| median(runs.iter().map(figure));
    Figures {
        rate: of(|run| run.rate),
        p50_ms: of(|run| run.p50_ms),
        p99_ms: of(|run| run.p99_ms),
        statements: of(|run| run.statements),
        rows_written: of(|run| run.rows_written),
        peak_memory: of(|run| run.peak_memory),
    }
}

pub async fn check_agreement(api: &Api, database: &Database, carts: Carts) {
    let count = carts.users.min(CHECKED_CARTS).min(CHECKED_LINES / carts.lines);
    let users: Vec<_> = (0..count).map(|index| format!("{}{}", carts.prefix, index * carts.users / count)).collect();
    let select =
        format!("SELECT user_id, product_id, quantity FROM cartback_items WHERE user_id IN ('{}')", users.join("','"));
    // wrk does not wait for its last requests, so one of them may land after the first flush.
    eventually("MySQL agrees with the API", async || {
        api.flush().await.ok();
        let lines = async |user: &String| {
            api.cart(user)
                .await
                .pairs()
                .into_iter()
                .map(|(product, quantity)| (user.clone(), product, quantity))
                .collect::<Vec<_>>()
        };
        let mut served = stream::iter(&users).map(lines).buffer_unordered(32).concat().await;
        let mut stored: Vec<(String, String, u64)> = database.rows(&select).await;
        served.sort_unstable();
        stored.sort_unstable();
        served == stored && stored.len() == count * carts.lines
    })
    .await;
}
