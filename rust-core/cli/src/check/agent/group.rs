//! Sink groups that Flume removes, or that do not do what they seem to.

use std::collections::BTreeMap;

use super::Component;
use crate::check::Checked;
use crate::conf::SinkConf;

const TOPIC: &str = "sink group";

pub fn check(conf: &SinkConf, Component { prefix, keys }: &Component, checked: &mut Checked) {
    let (mut members, declared) = (keys.names("sinks"), conf.agent.names("sinks"));
    members.retain(|name| declared.contains(name));
    if !members.contains(&conf.name.as_str()) {
        return;
    }
    let processor = keys.section("processor");
    let flaw = if processor.get("type").is_none() {
        Some("has no processor.type")
    } else if processor.is_type("default", "DefaultSinkProcessor") && members.len() > 1 {
        Some("has several sinks for the default processor")
    } else if processor.is_type("load_balance", "LoadBalancingSinkProcessor") && members.len() == 1 {
        Some("balances the load over one sink")
    } else {
        None
    };
    if let Some(flaw) = flaw {
        let message = format!("{prefix} {flaw}, so Flume removes it and never runs its sinks");
        checked.error(TOPIC, message, format!("remove the group, or set {prefix}.processor.type = failover"));
    } else if processor.is_type("failover", "FailoverSinkProcessor") {
        let mut by_priority = BTreeMap::new();
        for name in members {
            let priority = processor.get(&format!("priority.{name}")).and_then(|text| text.parse::<i32>().ok());
            if let Some(other) = priority.and_then(|priority| by_priority.insert(priority, name)) {
                let message = format!("{other} and {name} have the same priority, so Flume never runs one of them");
                checked.error(TOPIC, message, format!("change {prefix}.processor.priority.{name}"));
            }
        }
    } else if members.len() > 1 {
        let message = format!("the sinks of {prefix} take turns on one thread; a group is not parallel");
        let fix = format!("remove the group, or set {}.workers; `host` takes several servers", conf.prefix());
        checked.warning(TOPIC, message, fix);
    }
}
