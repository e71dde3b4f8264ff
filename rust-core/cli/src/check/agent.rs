//! Traps in the rest of `flume.conf`, which Flume passes over in silence or with one line in its log.

use encoding_rs::{Encoding, UTF_8};
use flume_clickhouse_core::Config;

use super::Checked;
use crate::conf::{SINK_TYPE, Section, SinkConf, properties};

const SPOOLDIR_LINE: usize = 2048;

struct Component {
    /// Such as `a1.sources.r1`.
    prefix: String,
    keys: Section,
}

/// `config` is missing if the sink's own keys have a mistake.
pub fn check(conf: &SinkConf, config: Option<&Config>, checked: &mut Checked) {
    check_sink(conf, checked);
    check_groups(conf, checked);
    let sources = components(conf, "sources");
    sources.iter().for_each(|source| check_wiring(conf, source, checked));
    let name = conf.keys.get("channel").unwrap_or_default();
    if !conf.agent.names("channels").contains(&name) {
        let fix = format!("set {}.channel to one of {}.channels", conf.prefix(), conf.agent_name);
        return checked.error("channel", "the sink has no channel, so Flume leaves it out", fix);
    }
    let channel = component(conf, "channels", name);
    let feeders: Vec<_> = sources.iter().filter(|source| source.keys.names("channels").contains(&name)).collect();
    if feeders.is_empty() && !channel.keys.is_type("", "KafkaChannel") {
        let fix = format!("add {name} to a source's `channels`");
        checked.warning("channel", format!("no source writes to the sink's channel, {name}"), fix);
    }
    let Some(config) = config else { return };
    check_batch(&channel, &feeders, config, checked);
    feeders.iter().for_each(|source| check_source(conf, source, config, checked));
}

fn component(conf: &SinkConf, kind: &str, name: &str) -> Component {
    Component {
        prefix: format!("{}.{kind}.{name}", conf.agent_name),
        keys: conf.agent.section(&format!("{kind}.{name}")),
    }
}

fn components(conf: &SinkConf, kind: &str) -> Vec<Component> {
    conf.agent.names(kind).iter().map(|name| component(conf, kind, name)).collect()
}

fn check_sink(conf: &SinkConf, checked: &mut Checked) {
    let prefix = conf.prefix();
    if !conf.agent.names("sinks").contains(&conf.name.as_str()) {
        let fix = format!("add {} to {}.sinks, where spaces separate the names", conf.name, conf.agent_name);
        checked.error("sink", "the agent does not list the sink, so Flume ignores it", fix);
    }
    if let Some(class) = conf.keys.get("type").filter(|class| *class != SINK_TYPE) {
        checked.error(
            "sink",
            format!("its type is {class}, which is not this sink"),
            format!("{prefix}.type = {SINK_TYPE}"),
        );
    }
    for key in conf.dropped.iter().filter(|key| key.ends_with("fieldSeparator") && conf.get("fieldSeparator").is_none())
    {
        let message = format!("Flume trims `{key}` to nothing and drops it, so the default applies");
        checked.warning("sink", message, format!("name it, as in {prefix}.{key} = tab, or space, or 0x01"));
    }
    for (key, value) in conf.keys.0.iter().filter(|(_, value)| !value.is_ascii()) {
        let bytes: Option<Vec<u8>> = value.chars().map(|character| character.try_into().ok()).collect();
        let Some(meant) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) else { continue };
        let is_secret = crate::conf::is_secret(key);
        let written = if is_secret { r"…\uXXXX…".into() } else { properties::write_value(&meant) };
        let message = format!("`{key}` is written in UTF-8, which Flume 1.10 and later read as Latin-1");
        checked.warning("sink", message, format!("use escapes: {prefix}.{key} = {written}"));
    }
}

fn check_groups(conf: &SinkConf, checked: &mut Checked) {
    for Component { prefix, keys } in components(conf, "sinkgroups") {
        let members = keys.names("sinks");
        let fails_over = keys.section("processor").is_type("failover", "FailoverSinkProcessor");
        if members.len() > 1 && members.contains(&conf.name.as_str()) && !fails_over {
            let message = format!("the sinks of {prefix} take turns on one thread; a group is not parallel");
            let fix = format!("remove the group, or set {}.workers; `host` takes several servers", conf.prefix());
            checked.warning("sink group", message, fix);
        }
    }
}

fn check_wiring(conf: &SinkConf, Component { prefix, keys }: &Component, checked: &mut Checked) {
    let declared = conf.agent.names("channels");
    if !keys.names("channels").iter().any(|name| declared.contains(name)) {
        let fix = format!("{prefix}.channels = {}", declared.first().unwrap_or(&"c1"));
        let plural = if keys.get("channel").is_some() { " (a source's key is plural)" } else { "" };
        checked.error("source", format!("{prefix} has no channel, so Flume leaves it out"), fix + plural);
    }
}

fn check_batch(Component { prefix, keys }: &Component, feeders: &[&Component], config: &Config, checked: &mut Checked) {
    let (default_limit, default_capacity) = if keys.is_type("memory", "MemoryChannel") {
        (100, 100)
    } else if keys.is_type("file", "FileChannel") || keys.is_type("spillablememory", "SpillableMemoryChannel") {
        (10_000, 1_000_000)
    } else {
        return;
    };
    let limit = keys.number("transactionCapacity").unwrap_or(default_limit);
    let capacity = keys.number("capacity").unwrap_or(default_capacity);
    if limit > capacity {
        let message = format!("transactionCapacity, {limit}, is over the capacity, {capacity}, so Flume leaves it out");
        checked.error("channel", message, format!("{prefix}.capacity = {}", limit * 10));
    }
    for source in feeders {
        if let Some(size) = source.keys.number("batchSize").filter(|size| *size > limit) {
            let message =
                format!("{} has batches of {size}, over the channel's {limit}, so Flume leaves it out", source.prefix);
            checked.error("source", message, format!("{prefix}.transactionCapacity = {size}"));
        }
    }
    let size = config.batch_size;
    let packs = |source: &&Component| source.keys.0.values().any(|value| value.contains(".PackInterceptor"));
    if limit < size && (feeders.is_empty() || !feeders.iter().all(packs)) {
        let message = format!("the channel ends each batch at {limit} events, though `batchSize` is {size}");
        let room = size * config.workers().0 * 2;
        let more = if capacity < room { format!(" and {prefix}.capacity = {room}") } else { String::new() };
        checked.warning("batch size", message, format!("{prefix}.transactionCapacity = {size}{more}"));
    }
}

fn check_source(conf: &SinkConf, Component { prefix, keys }: &Component, config: &Config, checked: &mut Checked) {
    let is_spooldir = keys.is_type("spooldir", "SpoolDirectorySource");
    let reads_lines = is_spooldir && keys.get("deserializer").is_none_or(|name| name.eq_ignore_ascii_case("line"));
    if reads_lines && keys.get("deserializer.maxLineLength").is_none() {
        let message = format!("spooldir cuts a line of over {SPOOLDIR_LINE} characters into several events");
        checked.warning("source", message, format!("{prefix}.deserializer.maxLineLength = 1000000"));
    }
    let sent = Encoding::for_label(keys.get("deserializer.outputCharset").unwrap_or("UTF-8").as_bytes());
    if let Some(sent) = sent.filter(|sent| reads_lines && *sent != config.input.charset) {
        let (sent_name, expected) = (sent.name(), config.input.charset.name());
        let message = format!("spooldir decodes its files and hands on {sent_name}, but the sink expects {expected}");
        let fix = if sent == UTF_8 {
            format!("remove {}.charset, and set {prefix}.inputCharset = {expected}", conf.prefix())
        } else {
            format!("remove {prefix}.deserializer.outputCharset and the sink's `charset`")
        };
        checked.error("charset", message, fix);
    }
    let names_file = keys.get("fileHeader").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let joins_by_file = config.input.multiline.as_ref().is_some_and(|multiline| multiline.header == "file");
    if joins_by_file && keys.is_type("taildir", "TaildirSource") && !names_file {
        let message = "without a `file` header, a line can be joined to a record of another file";
        checked.warning("source", message, format!("{prefix}.fileHeader = true"));
    }
}
