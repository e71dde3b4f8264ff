//! What Flume does to the sink's keys before the sink sees them.

use crate::check::Checked;
use crate::conf::{SINK_TYPE, SinkConf, filters, properties};

pub fn check(conf: &SinkConf, checked: &mut Checked) {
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
    for (key, _) in conf.keys.0.iter().filter(|(_, value)| filters::has_bad_key(value)) {
        let message = format!("`{key}` asks a config filter for a name that Flume does not pass on");
        checked.error("sink", message, "use only letters, digits, - and _ in that name");
    }
    for (key, other) in &conf.borrowed {
        let message = format!("{key} takes its value from the key `{other}`, which Flume finds only by chance");
        checked.warning("config", message, "write the value out, or use ${env:NAME} or ${sys:name}");
    }
}
