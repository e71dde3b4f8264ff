//! Finds the key, version and delete marker of a table, or the reason why it cannot take upserts.

use super::Distributed;
use super::table::Description;
use crate::config::{Sharding, Upsert};
use crate::schema::{Column, Schema, Type, UpsertColumns, sql};
use crate::shard::key::Key;

/// ByteHouse takes this column in an insert, though no table declares it.
const DELETE_FLAG: &str = "_delete_flag_";

pub(super) fn apply(
    config: &Upsert,
    sharding: Option<&Sharding>,
    table: &Description,
    distributed: Option<&Distributed>,
    schema: &mut Schema,
) -> Result<(), String> {
    let table = match distributed {
        Some(distributed) => distributed.local_description.as_ref().ok_or("this host has no local table to look at")?,
        None => table,
    };
    let is_unique = table.engine.ends_with("UniqueMergeTree");
    if !is_unique && !table.engine.ends_with("ReplacingMergeTree") {
        return Err(format!("its engine is {}, not ReplacingMergeTree(version, is_deleted)", table.engine));
    }
    if is_unique && schema.position(DELETE_FLAG).is_none() {
        schema.columns.push(Column::plain(DELETE_FLAG, "UInt8"));
    }
    let mut roles =
        table.engine_arguments().into_iter().filter(|argument| !argument.starts_with('\'')).map(sql::unquote);
    let mut role =
        || roles.next().map(|name| schema.position(&name).ok_or(format!("an insert cannot fill {name:?}"))).transpose();
    let version = role()?;
    let deleted = if is_unique { schema.position(DELETE_FLAG) } else { role()? };
    if version.is_none() && (!is_unique || config.version_field.is_some()) {
        return Err("its engine names no version column".into());
    }
    if deleted.is_none() && (config.change_format.is_some() || config.delete_field.is_some()) {
        return Err("its engine names no is_deleted column, so deletes would be lost".into());
    }
    let is_narrow = |&version: &usize| matches!(schema.columns[version].ty, Type::Int { bytes: ..8, .. } | Type::Date);
    if config.version_field.is_none() && version.as_ref().is_some_and(is_narrow) {
        return Err(
            "its version column is too small for a time in nanoseconds; use UInt64, or set `versionField`".into()
        );
    }
    let unique_key =
        table.engine_full.split_once("UNIQUE KEY").map(|(_, rest)| rest.split(" SETTINGS ").next().unwrap_or(rest));
    let key_names = columns_in(unique_key.filter(|_| is_unique).unwrap_or(&table.sorting_key), table);
    let sorted = |names: &[String]| names.iter().cloned().collect::<std::collections::BTreeSet<_>>();
    match &config.unique_keys {
        _ if key_names.is_empty() => return Err("it has no sorting key".into()),
        Some(given) if sorted(given) != sorted(&key_names) => {
            return Err(format!(
                "`uniqueKeys` is {}, but the engine replaces rows by {}",
                given.join(", "),
                key_names.join(", ")
            ));
        }
        _ => {}
    }
    if let Some(distributed) = distributed {
        let key = Key::in_force(sharding, &distributed.key);
        let used =
            if let Key::Other(expression) = &key { columns_in(expression, table) } else { key.columns().to_vec() };
        if key.is_random()
            || key == Key::None && sharding.is_some()
            || used.iter().any(|name| !key_names.contains(name))
        {
            return Err(format!("one key's rows could reach different shards; shard by {}", key_names.join(", ")));
        }
    }
    let keys = key_names.iter().filter_map(|name| schema.position(name)).collect();
    schema.upsert = Some(UpsertColumns { keys, version, deleted });
    Ok(())
}

fn columns_in(expression: &str, table: &Description) -> Vec<String> {
    let used = sql::names(expression);
    table.columns.iter().map(|column| column.name.clone()).filter(|name| used.contains(name)).collect()
}
