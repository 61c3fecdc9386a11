//! The servers, each contender's carts, and its instances.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use tokio::sync::OnceCell;

use crate::baselines;
use crate::carts::Carts;
use crate::contender::Contender;
use crate::deployment::{self, Deployment, REDIS_SETTINGS, start_ready};
use crate::mysql::MySql;
use crate::options::{Options, Variant};
use crate::support::{Database, Instance, Redis, run};
use crate::workload::Workload;

const BUSY_CARTS: usize = 10_000;
const LINES: usize = 8;

pub struct Rig {
    pub options: Options,
    pub mysql: MySql,
    pub redis: Redis,
    pub ours: Deployment,
    released: Option<Deployment>,
    redis_with_replica: OnceCell<Redis>,
    /// The carts that are ready, with their database's name.
    provided: RefCell<HashSet<(Carts, String)>>,
}

impl Rig {
    pub async fn start(options: Options) -> Self {
        let folder = options.data.join(format!("{}-carts", options.carts));
        let mysql = MySql::start(&folder, options.carts.max(BUSY_CARTS)).await;
        let redis = Redis::standalone(REDIS_SETTINGS).await;
        if options.afresh {
            mysql.empty_database("cartback").await;
        }
        let ours = Deployment::open(&options.binary, "cartback", &mysql, &redis).await;
        let mut released = None;
        if let Some(binary) = &options.released {
            released = Some(Deployment::open(binary, "released", &mysql, &redis).await);
        }
        Self {
            options,
            mysql,
            redis,
            ours,
            released,
            redis_with_replica: OnceCell::new(),
            provided: RefCell::default(),
        }
    }

    pub fn released(&self) -> &Deployment {
        self.released.as_ref().expect("--released names the earlier release")
    }

    /// A shop with no carts, for a measurement that would spoil the stored ones.
    pub async fn new_shop(&self, binary: &Path) -> Deployment {
        self.redis.wipe().await;
        self.mysql.empty_database("scratch").await;
        Deployment::open(binary, "scratch", &self.mysql, &self.redis).await
    }

    pub async fn redis_with_replica(&self) -> &Redis {
        self.redis_with_replica.get_or_init(|| Redis::with_replica(REDIS_SETTINGS)).await
    }

    /// A baseline has none.
    fn deployment(&self, contender: Contender) -> Option<&Deployment> {
        match contender {
            Contender::Ceiling | Contender::Direct | Contender::Textbook => None,
            Contender::Default | Contender::Redis | Contender::Mysql | Contender::Replicated => Some(&self.ours),
            Contender::Released | Contender::ReleasedRedis => Some(self.released()),
        }
    }

    pub fn database(&self, contender: Contender) -> &Database {
        self.deployment(contender).map_or(&self.mysql.baselines, |deployment| &deployment.database)
    }

    /// The million carts that stay stored from run to run.
    pub fn stored_carts(&self) -> Carts {
        Carts::new("user", self.options.carts, LINES)
    }

    /// The carts that a workload runs on, unless a part has others in mind.
    pub fn carts_for(&self, workload: Workload) -> Carts {
        let stored = self.stored_carts();
        let users = if workload.roams() { stored.users } else { stored.users.min(BUSY_CARTS) };
        let prefix = if workload.leaves_traces() { "marked" } else { stored.prefix };
        Carts { prefix, users, ..stored }
    }

    /// Sees to it that the contender's database has these carts, in memory.
    pub async fn provide(&self, carts: Carts, contender: Contender) -> Carts {
        let database = self.database(contender);
        let is_new = self.provided.borrow_mut().insert((carts, database.name.clone()));
        if is_new && carts.prefix == self.stored_carts().prefix {
            // The earlier release mostly runs on the busy carts, which saves a minute. A small table can only help it.
            let is_released = matches!(contender, Contender::Released | Contender::ReleasedRedis);
            self.store_once(if is_released { carts } else { self.stored_carts() }, contender).await;
            if !contender.is_baseline() {
                database.count(&carts.rows_in("cartback_carts")).await;
            }
            let lines = database.count(&carts.rows_in("cartback_items")).await;
            assert_eq!(lines as usize, carts.users * carts.lines, "`{}` has lost or gained lines", database.name);
        } else if is_new {
            self.store(carts, contender).await;
        }
        carts
    }

    /// Stores the carts, unless an earlier run got to the last of them.
    pub async fn store_once(&self, carts: Carts, contender: Contender) {
        let database = self.database(contender);
        if database.count(&format!("cartback_items WHERE user_id = '{}'", carts.user(carts.users - 1))).await == 0 {
            eprintln!("storing {} carts in `{}`, for this run and later ones", carts.users, database.name);
            self.store(carts, contender).await;
        }
    }

    /// Stores the carts over whatever these users had.
    pub async fn store(&self, carts: Carts, contender: Contender) {
        match self.deployment(contender) {
            Some(deployment) => _ = deployment.store(carts).await,
            None => baselines::store(&self.mysql.baselines, carts).await,
        }
    }

    pub fn server(&self, contender: Contender, variant: Option<&Variant>) -> Command {
        let Some(deployment) = self.deployment(contender) else {
            let benchmark = std::env::current_exe().unwrap();
            let mut command = deployment::command(&benchmark, &self.redis.url, &self.mysql.baselines);
            command.args(["--serve", contender.name()]);
            return command;
        };
        let binary = variant.and_then(|variant| variant.binary.as_ref()).unwrap_or(&deployment.binary);
        let mut command = deployment::command(binary, &self.redis.url, &deployment.database);
        command.arg("serve").envs(contender.settings().iter().copied());
        command.envs(variant.iter().flat_map(|variant| variant.settings.clone()));
        command
    }

    /// Empties that Redis, and starts instances on it.
    pub async fn serve(&self, contender: Contender, count: usize, redis: &Redis) -> Vec<Instance> {
        self.serve_variant(contender, None, count, redis).await
    }

    pub async fn serve_variant(
        &self,
        contender: Contender,
        variant: Option<&Variant>,
        count: usize,
        redis: &Redis,
    ) -> Vec<Instance> {
        if !contender.is_baseline() {
            warn_of_unknown_settings(&self.server(contender, variant)).await;
        }
        redis.wipe().await;
        let mut instances = Vec::new();
        for _ in 0..count {
            let mut command = self.server(contender, variant);
            command.env("CARTBACK_REDIS_URL", &redis.url);
            instances.push(start_ready(command).await);
        }
        instances
    }
}

/// cartback ignores a variable that it does not know, and the figures would then be mislabelled.
async fn warn_of_unknown_settings(server: &Command) {
    let mut help = Command::new(server.get_program());
    help.args(["serve", "--help"]);
    let help = run(help).await.ok();
    for name in server.get_envs().map(|(name, _)| name).filter_map(OsStr::to_str) {
        if name.starts_with("CARTBACK_") && !help.contains(name) {
            eprintln!("WARNING: {} has no setting {name}", server.get_program().display());
        }
    }
}
