//! Fills in `${env:NAME}`, `${sys:name}` and config filters. What cannot be found stays as it is written.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Values that name each other in a circle end here.
const MAX_DEPTH: usize = 8;
/// The system property that makes `${NAME}` a variable of the environment, as in Flume 1.9.
const BARE_NAMES: (&str, &str) = ("propertiesImplementation", "org.apache.flume.node.EnvVarResolverProperties");

pub struct Lookups<'a> {
    pub file: &'a BTreeMap<String, String>,
    /// Java's system properties.
    pub system: &'a BTreeMap<String, String>,
}

impl Lookups<'_> {
    pub fn fill(&self, text: &str) -> String {
        self.fill_at(text, 0)
    }

    fn fill_at(&self, mut text: &str, depth: usize) -> String {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${").filter(|_| depth < MAX_DEPTH) {
            let escaped = before.strip_suffix('$');
            filled += escaped.unwrap_or(before);
            let Some(end) = closing_brace(after).filter(|_| escaped.is_none()) else {
                filled += "${";
                text = after;
                continue;
            };
            let expression = self.fill_at(&after[..end], depth + 1);
            let (name, default) = expression.split_once(":-").map_or((&*expression, None), |(n, d)| (n, Some(d)));
            filled += &match self.find(name).or(default.map(str::to_owned)) {
                Some(value) => self.fill_at(&value, depth + 1),
                None => format!("${{{}}}", &after[..end]),
            };
            text = &after[end + 1..];
        }
        filled + text
    }

    fn find(&self, name: &str) -> Option<String> {
        let (source, name) = name.split_once(':').unwrap_or(("", name));
        let found = match source.to_lowercase().as_str() {
            "env" => std::env::var(name).ok(),
            "sys" => self.system.get(name).cloned(),
            _ => None,
        };
        let takes_bare_names = self.system.get(BARE_NAMES.0).is_some_and(|class| class == BARE_NAMES.1);
        found.or_else(|| self.file.get(name).cloned()).or_else(|| std::env::var(name).ok().filter(|_| takes_bare_names))
    }
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    text.match_indices(['{', '}']).find_map(|(at, brace)| {
        open += if brace == "}" { -1 } else { i32::from(text[..at].ends_with('$')) };
        (open == 0).then_some(at)
    })
}

/// Fills in `${filter['key']}` from the agent's filters of the types `env` and `external`.
pub fn apply_filters(value: &str, agent: &super::Section) -> String {
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\$\{([^\[{}]+)\[(?:'([^']*)'|"([^"]*)"|([^\]]*))\]\}"#).unwrap());
    let call = |found: &Captures| {
        let name = agent.names("configfilters").into_iter().find(|name| *name == &found[1])?;
        let filter = agent.section(&format!("configfilters.{name}"));
        let key = found.iter().skip(2).flatten().next()?.as_str();
        if filter.is_type("env", "EnvironmentVariableConfigFilter") {
            return std::env::var(key).ok();
        }
        let command = filter.get("command").filter(|_| filter.is_type("external", "ExternalProcessConfigFilter"))?;
        let mut words = command.split_whitespace();
        let output = Command::new(words.next()?).args(words).arg(key).output().ok()?;
        let answer = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
        answer.lines().next().map(str::to_owned)
    };
    CALL.replace_all(value, |found: &Captures| call(found).unwrap_or_else(|| found[0].to_owned())).into_owned()
}
