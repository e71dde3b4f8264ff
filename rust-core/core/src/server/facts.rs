//! What a server has, as it says itself.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use super::{Failure, Host};
use crate::config::{Config, WireFormat};
use crate::encode::layout::Abilities;
use crate::schema::{sql, time_zone};

pub(super) const TOKEN: &str = "insert_deduplication_token";
pub(super) const IGNORES_VIEW_ERRORS: &str = "materialized_views_ignore_errors";
const CHECKS_TYPES: &str = "input_format_with_types_use_header";
const CONVERTS_NATIVE: &str = "input_format_native_allow_types_conversion";
/// As a value of `settings.<name>`, keeps the sink from sending that setting.
const UNSET: &str = "unset";

/// What exactness needs, whatever the user's profile says. Each is sent to the servers that have it.
const PINS: [(&str, &str); 12] = [
    ("async_insert", "0"),
    ("wait_for_async_insert", "1"),
    ("insert_distributed_sync", "1"),
    ("input_format_with_names_use_header", "1"),
    (CHECKS_TYPES, "1"),
    ("input_format_defaults_for_omitted_fields", "1"),
    ("input_format_skip_unknown_fields", "0"),
    (CONVERTS_NATIVE, "0"),
    ("input_format_binary_read_json_as_string", "1"),
    // In a JSON column the server would turn "2024-02-30" into 1 March, and it must read the zone of a typed path.
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
    ("date_time_input_format", "best_effort"),
];
const CONSULTED: [&str; 9] = [
    TOKEN,
    IGNORES_VIEW_ERRORS,
    "insert_deduplicate",
    "deduplicate_insert",
    "max_insert_block_size",
    "input_format_allow_errors_num",
    "input_format_allow_errors_ratio",
    "deduplicate_blocks_in_dependent_materialized_views",
    "distributed_ddl_task_timeout",
];

pub struct Facts {
    pub version: String,
    pub(super) server_id: String,
    pub zone: TimeZone,
    pub wide_dates: bool,
    pub abilities: Abilities,
    /// As configured, unless the server might convert Native to a column's new type where it would refuse RowBinary.
    pub wire_format: WireFormat,
    /// The settings that each insert carries.
    pub insert_settings: BTreeMap<String, String>,
    /// The user's profile, as far as it matters here.
    profile: BTreeMap<String, String>,
    /// The server's defaults for MergeTree's deduplication. Empty if it will not say.
    pub(super) table_defaults: BTreeMap<String, String>,
}

impl Facts {
    pub(super) fn ask(host: &Host) -> Result<Self, Failure> {
        let about = host.query("SELECT version() AS version, timezone() AS zone")?;
        let about = about
            .first()
            .ok_or_else(|| Failure::set_up(format!("{} gives an empty answer to a query", host.address)))?;
        let zone = time_zone(&about.text("zone"));
        let zone =
            zone.map_err(|_| Failure::set_up(format!("the server's time zone {:?} is unknown", about.text("zone"))))?;
        let pairs =
            |records: Vec<super::Record>| records.iter().map(|each| (each.text("name"), each.text("value"))).collect();
        let names: Vec<_> = PINS.iter().map(|pin| pin.0).chain(CONSULTED).map(sql::literal).collect();
        let profile: BTreeMap<_, _> = pairs(
            host.query(&format!("SELECT name, value FROM system.settings WHERE name IN ({})", names.join(", ")))?,
        );
        let formats = host.query_if_allowed("SELECT name FROM system.formats WHERE name LIKE 'RowBinaryWith%'")?;
        let has_format = |name: &str| formats.iter().any(|format| format.text("name") == name);
        let insert_settings = insert_settings(&profile, host.config());
        let switch = |name| switch(&insert_settings, &profile, name);
        let checks_types = switch(CHECKS_TYPES) == Some(true) && has_format("RowBinaryWithNamesAndTypes");
        let is_native_less_safe = checks_types && switch(CONVERTS_NATIVE) != Some(false);
        let windows =
            "SELECT name, value FROM system.merge_tree_settings WHERE name LIKE '%replicated_deduplication_window'";
        let far_dates = "toString(toDate32('1000-01-01')) = '1000-01-01' \
            AND toString(toDateTime64('9000-01-01 00:00:00', 0, 'UTC')) = '9000-01-01 00:00:00'";
        let wide_dates = host.value_if_known(far_dates)?.is_some_and(|wide| wide == "1");
        Ok(Facts {
            version: about.text("version"),
            server_id: host.value_if_known("serverUUID()")?.unwrap_or_else(|| host.address.to_string()),
            zone,
            wide_dates,
            abilities: Abilities {
                checks_types,
                cell_defaults: checks_types && has_format("RowBinaryWithNamesAndTypesAndDefaults"),
            },
            wire_format: if is_native_less_safe { WireFormat::RowBinary } else { host.config().wire_format },
            insert_settings,
            table_defaults: pairs(host.query_if_allowed(windows)?),
            profile,
        })
    }

    pub fn has_setting(&self, name: &str) -> bool {
        self.profile.contains_key(name)
    }

    pub fn has_tokens(&self) -> bool {
        self.has_setting(TOKEN)
    }

    pub fn can_ignore_view_errors(&self) -> bool {
        self.has_setting(IGNORES_VIEW_ERRORS)
    }

    /// Whether a setting is on during our inserts.
    pub fn is_on(&self, name: &str) -> bool {
        switch(&self.insert_settings, &self.profile, name) == Some(true)
    }
}

/// `None` if the server has no such setting.
fn switch(sent: &BTreeMap<String, String>, profile: &BTreeMap<String, String>, name: &str) -> Option<bool> {
    let value = sent.get(name).or_else(|| profile.get(name))?;
    Some(!["0", "false", "disable"].contains(&value.to_lowercase().as_str()))
}

fn insert_settings(profile: &BTreeMap<String, String>, config: &Config) -> BTreeMap<String, String> {
    let differs =
        |name: &str, test: fn(f64) -> bool| profile.get(name).and_then(|value| value.parse().ok()).is_some_and(test);
    let mut pins = PINS.to_vec();
    // Without a token the server would judge by content, and drop a second batch of the same heartbeats.
    if profile.contains_key(TOKEN) {
        pins.push(("insert_deduplicate", "1"));
        pins.extend(
            profile
                .get("deduplicate_insert")
                .filter(|value| *value == "disable")
                .map(|_| ("deduplicate_insert", "enable")),
        );
    } else {
        pins.extend([("insert_deduplicate", "0"), ("deduplicate_insert", "disable")]);
    }
    if differs("max_insert_block_size", |rows| rows < crate::encode::layout::MAX_ROWS as f64) {
        pins.push(("max_insert_block_size", "1048576"));
    }
    let tolerances = ["input_format_allow_errors_num", "input_format_allow_errors_ratio"];
    pins.extend(tolerances.into_iter().filter(|name| differs(name, |value| value > 0.0)).map(|name| (name, "0")));
    let pins = pins.into_iter().filter(|(name, _)| profile.contains_key(*name));
    let mut settings: BTreeMap<_, _> = pins.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    for (name, value) in &config.settings {
        // Two names for one setting.
        let name = if name == "distributed_foreground_insert" { "insert_distributed_sync" } else { name };
        settings.insert(name.to_owned(), value.clone());
    }
    settings.retain(|_, value| value != UNSET);
    settings
}
