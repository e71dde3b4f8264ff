//! Creates tables and adds columns. Other agents may do the same at the same time, so only the result counts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::guarantee::{WINDOW, WINDOW_SIZE};
use super::{Failure, Guarantee, Host, Table};
use crate::config::CreateTable;
use crate::map::{Seen, UnknownField};
use crate::schema::{TableName, sql};

const MAX_NAME_BYTES: usize = 128;
const ALTER_TIME: Duration = Duration::from_secs(20);

impl Host {
    /// Like [`Host::table`], but with `createTable.*` a missing table is created.
    pub fn table_or_create(&self, name: &TableName) -> Result<Option<Arc<Table>>, Failure> {
        let table = self.table(name)?;
        let (None, Some(create)) = (&table, &self.config().create_table) else { return Ok(table) };
        let (facts, cluster) = (self.facts()?, on_cluster(create.cluster.as_deref()));
        let database = format!("SELECT name FROM system.databases WHERE name = {}", sql::literal(&name.database));
        if self.query(&database)?.is_empty() || !cluster.is_empty() {
            // If this fails and it matters, creating the table will say so.
            _ = self.change(
                &format!("CREATE DATABASE IF NOT EXISTS {}{cluster}", sql::identifier(&name.database)),
                create.timeout,
            );
        }
        let statement = create_statement(create, name, facts.has_tokens());
        let created = self.change(&statement, create.timeout);
        let Some(table) = self.table_as_of(name, Instant::now())? else {
            return Err(created.err().unwrap_or_else(|| {
                Failure::set_up(format!("{name} was created, but {} does not show it yet", self.address))
            }));
        };
        match created {
            Ok(()) => log::info!("created a table: {statement}"),
            Err(failure) => log::warn!("{name} exists now, but creating it gave: {}", failure.summary),
        }
        // A copy of a template has the template's settings.
        let lacks_window = table.description.engine.ends_with("MergeTree")
            && sql::setting(&table.description.engine_full, WINDOW).is_none();
        if facts.has_tokens()
            && lacks_window
            && !table.description.is_replicated()
            && table.guarantee != Guarantee::ExactlyOnce
        {
            self.change(
                &format!("ALTER TABLE {}{cluster} MODIFY SETTING {WINDOW} = {WINDOW_SIZE}", name.sql()),
                create.timeout,
            )?;
        }
        self.table_as_of(name, Instant::now())
    }

    /// Adds the columns that `addColumns.*` allows for these fields, and says whether there were any.
    pub fn add_columns(&self, table: &Table, fields: &[UnknownField]) -> Result<bool, Failure> {
        let Some(config) = &self.config().add_columns else { return Ok(false) };
        let mut taken: Vec<_> = table.description.columns.iter().map(|column| column.name.to_lowercase()).collect();
        let before = taken.len();
        for field in fields {
            let name = &field.name;
            let allowed =
                config.pattern.is_match(name) && (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('_');
            if !allowed || taken.len() >= config.limit || taken.contains(&name.to_lowercase()) {
                continue;
            }
            let Some(ty) = column_type(field.seen, self.facts()?.has_tokens()) else { continue };
            let cluster = config
                .cluster
                .as_deref()
                .or(table.distributed.as_ref().map(|distributed| distributed.cluster.as_str()));
            // The shards first, or the Distributed table would pass them a column that they lack.
            for target in table.distributed.iter().map(|distributed| &distributed.local).chain([&table.name]) {
                let statement = format!(
                    "ALTER TABLE {}{} ADD COLUMN {} Nullable({ty})",
                    target.sql(),
                    on_cluster(cluster),
                    sql::identifier(name)
                );
                match self.change(&statement, ALTER_TIME) {
                    Ok(()) => log::info!("added a column: {statement}"),
                    Err(_) if self.declarations(target)?.iter().any(|column| column.name == *name) => {}
                    Err(failure) => return Err(failure),
                }
            }
            taken.push(name.to_lowercase());
        }
        Ok(taken.len() > before)
    }

    fn change(&self, statement: &str, time: Duration) -> Result<(), Failure> {
        const WAIT: &str = "distributed_ddl_task_timeout";
        let wait = self.facts()?.has_setting(WAIT).then(|| (WAIT.to_owned(), time.as_secs().to_string()));
        self.execute(statement, wait.as_slice(), time).map(drop)
    }
}

fn on_cluster(cluster: Option<&str>) -> String {
    cluster.map_or(String::new(), |cluster| format!(" ON CLUSTER {}", sql::identifier(&sql::unquote(cluster))))
}

/// `None` while the field has only been null. Servers too old for tokens have no Bool either.
fn column_type(seen: Seen, has_bool: bool) -> Option<&'static str> {
    Some(match seen {
        Seen { other: true, .. }
        | Seen { boolean: true, integer: true, .. }
        | Seen { boolean: true, fraction: true, .. } => "String",
        Seen { fraction: true, .. } => "Float64",
        Seen { integer: true, .. } => "Int64",
        Seen { boolean: true, .. } => {
            if has_bool {
                "Bool"
            } else {
                "UInt8"
            }
        }
        _ => return None,
    })
}

fn create_statement(create: &CreateTable, name: &TableName, has_window: bool) -> String {
    let mut statement = format!("CREATE TABLE IF NOT EXISTS {}{}", name.sql(), on_cluster(create.cluster.as_deref()));
    match (&create.like, &create.columns) {
        (Some(like), _) if like.contains('.') => statement += &format!(" AS {like}"),
        (Some(like), _) => statement += &format!(" AS {}.{like}", sql::identifier(&name.database)),
        (None, columns) => statement += &format!(" ({})", columns.as_deref().unwrap_or_default()),
    }
    if create.like.is_some() && create.engine.is_none() && create.clauses.is_empty() && create.settings.is_none() {
        return statement;
    }
    let engine = create.engine.as_deref().unwrap_or("MergeTree()");
    statement += &format!(" ENGINE = {}", with_names(engine, name));
    let family = sql::call(engine).name;
    for (keyword, expression) in &create.clauses {
        let is_list = ["ORDER BY", "UNIQUE KEY"].contains(keyword) && !expression.starts_with('(');
        statement += &if is_list { format!(" {keyword} ({expression})") } else { format!(" {keyword} {expression}") };
    }
    if family.ends_with("MergeTree") && !create.clauses.iter().any(|clause| clause.0 == "ORDER BY") {
        statement += " ORDER BY tuple()";
    }
    let is_plain = family.ends_with("MergeTree")
        && !["Replicated", "Shared", "Ha"].iter().any(|prefix| family.starts_with(prefix));
    let wants_window =
        has_window && is_plain && !create.settings.as_ref().is_some_and(|settings| settings.contains(WINDOW));
    let settings: Vec<_> =
        create.settings.clone().into_iter().chain(wants_window.then(|| format!("{WINDOW} = {WINDOW_SIZE}"))).collect();
    if settings.is_empty() { statement } else { format!("{statement} SETTINGS {}", settings.join(", ")) }
}

/// Fills in `{database}` and `{table}`, which old servers do not know. Only inside strings, where a name stays text.
fn with_names(mut engine: &str, name: &TableName) -> String {
    let mut filled = String::new();
    while let (token, rest) = sql::first_token(engine)
        && !token.is_empty()
    {
        filled += &engine[..engine.len() - rest.len() - token.len()];
        let text = sql::unquote(token).replace("{database}", &name.database).replace("{table}", &name.table);
        filled += &if token.starts_with('\'') { sql::literal(&text) } else { token.to_owned() };
        engine = rest;
    }
    filled
}
