//! Sends each row to the shard that the Distributed engine would choose.

mod cluster;
pub mod hash;
pub mod key;
mod proof;

use std::sync::{Arc, Mutex, OnceLock};

pub use cluster::Shard;
use key::{Formula, Key};

use crate::config::Address;
use crate::convert::write_default;
use crate::encode::Encoded;
use crate::schema::{Schema, TableName};
use crate::server::{Distributed, Failure, Host, Servers, Table};
use crate::support::lock;

/// How the rows of one Distributed table spread.
pub struct Sharder {
    pub shards: Vec<Shard>,
    pub local: TableName,
    cluster: String,
    /// The hosts that are known to be the shard that they are taken for.
    confirmed: Mutex<Vec<Address>>,
    schema: Arc<Schema>,
    rule: Rule,
}

enum Rule {
    Formula(Formula),
    RandomRows,
    /// A whole batch goes to one shard.
    Batches {
        random: bool,
    },
}

/// Why the sink cannot place the rows itself.
pub type Obstacle = String;

pub type Placement = Result<Arc<Sharder>, Obstacle>;

/// What has been worked out for one reading of a Distributed table.
#[derive(Default)]
pub struct Placements {
    like_table: OnceLock<Placement>,
    direct: OnceLock<Placement>,
}

fn remembered(
    known: &OnceLock<Placement>,
    make: impl FnOnce() -> Result<Result<Sharder, Obstacle>, Failure>,
) -> Result<Placement, Failure> {
    let placement = known.get().cloned().map_or_else(|| make().map(|made| made.map(Arc::new)), Ok)?;
    Ok(known.get_or_init(|| placement).clone())
}

impl Sharder {
    /// Places rows as the table does, to learn which shard an insert through it would reach.
    pub fn like_table(servers: &Servers, host: &Host, table: &Table) -> Result<Placement, Failure> {
        let Some(distributed) = &table.distributed else {
            return Ok(Err(format!("its engine is {}, not Distributed", table.description.engine)));
        };
        let key = &distributed.key;
        remembered(&distributed.placements.like_table, || Self::new(servers, host, table, distributed, key.clone()))
    }

    /// Places rows for `writeLocalTable`, if that stores the same as the Distributed table would.
    pub fn direct(servers: &Servers, host: &Host, table: &Table) -> Result<Placement, Failure> {
        let Some(distributed) = &table.distributed else { return Self::like_table(servers, host, table) };
        let config = servers.config().sharding.as_ref();
        remembered(&distributed.placements.direct, || {
            let result = match Self::new(servers, host, table, distributed, Key::in_force(config, &distributed.key))? {
                Ok(sharder) => cluster::verify(servers, table, distributed, &sharder.shards)?.map(|()| sharder),
                obstacle => obstacle,
            };
            // The Distributed table would place the rows by its own key, or refuse them for lack of one.
            let has_no_other_way = config.is_some_and(|config| config.key.is_some()) || distributed.key == Key::None;
            match result {
                Err(obstacle) if has_no_other_way => {
                    servers.expire_tables();
                    Err(Failure::set_up(format!("cannot write to the shards of {}: {obstacle}", table.name)))
                }
                result => Ok(result),
            }
        })
    }

    fn new(
        servers: &Servers,
        host: &Host,
        table: &Table,
        distributed: &Distributed,
        key: Key,
    ) -> Result<Result<Self, Obstacle>, Failure> {
        let rule = match key {
            Key::None => {
                Rule::Batches { random: servers.config().sharding.as_ref().is_some_and(|config| config.random) }
            }
            Key::Random => Rule::RandomRows,
            Key::Other(expression) => return Ok(Err(format!("the sink cannot work out the key {expression}"))),
            Key::Columns(function, names) => match Formula::new(function, &names, &table.schema) {
                Ok(formula) if proof::agrees(host, &formula, &table.schema)? => Rule::Formula(formula),
                Ok(_) => return Ok(Err("this server hashes the key differently from the sink".into())),
                Err(obstacle) => return Ok(Err(obstacle)),
            },
        };
        let shards = cluster::shards(servers.config(), host, &distributed.cluster)?;
        if shards.iter().all(|shard| shard.weight == 0) {
            return Ok(Err(format!(
                "system.clusters shows no cluster {:?}; has the user a grant on it?",
                distributed.cluster
            )));
        }
        let (local, cluster) = (distributed.local.clone(), distributed.cluster.clone());
        Ok(Ok(Sharder { shards, local, cluster, confirmed: Mutex::default(), schema: table.schema.clone(), rule }))
    }

    /// A replica of the shard that answers, with its local table.
    pub fn reach(&self, servers: &Servers, shard: &Shard) -> Result<(Arc<Host>, Arc<Table>), Failure> {
        servers.on_any(&shard.replicas, |host| {
            if !lock(&self.confirmed).contains(&host.address) {
                shard.confirm(host, &self.cluster)?;
                lock(&self.confirmed).push(host.address.clone());
            }
            Ok((host.clone(), host.existing_table(&self.local)?))
        })
    }

    /// Whether a row always goes to the same shard.
    pub fn is_steady(&self) -> bool {
        matches!(self.rule, Rule::Formula(_)) || self.shards.len() == 1
    }

    /// The rows of each shard, and last those whose key is a DEFAULT that only the server knows.
    /// `turn` counts the batches.
    pub fn split(&self, encoded: &Encoded, rows: &[u32], turn: u64) -> Vec<Vec<u32>> {
        let ends = self.shards.iter().scan(0, |end, shard| {
            *end += shard.weight;
            Some(*end)
        });
        let ends: Vec<u64> = ends.collect();
        let shard_of = |key: u64| {
            let slot = key % ends[ends.len() - 1];
            ends.partition_point(|end| *end <= slot)
        };
        let mut parts = vec![Vec::new(); self.shards.len() + 1];
        match &self.rule {
            Rule::Batches { random } => parts[shard_of(if *random { fastrand::u64(..) } else { turn })] = rows.to_vec(),
            Rule::RandomRows => rows.iter().for_each(|&row| parts[shard_of(fastrand::u64(..))].push(row)),
            Rule::Formula(formula) => {
                let mut zeros = vec![Vec::new(); self.schema.columns.len()];
                for &column in formula.columns.iter().filter(|&&column| !self.schema.columns[column].has_default()) {
                    write_default(&self.schema.columns[column].ty, &mut zeros[column]);
                }
                for &row in rows {
                    let cell = |column: usize| {
                        Some(encoded.columns[column].get(row as usize))
                            .filter(|cell| !cell.is_empty())
                            .unwrap_or(&zeros[column])
                    };
                    let known = formula.columns.iter().all(|&column| !cell(column).is_empty());
                    parts[if known { shard_of(formula.value(&self.schema, cell)) } else { self.shards.len() }]
                        .push(row);
                }
            }
        }
        parts
    }
}
