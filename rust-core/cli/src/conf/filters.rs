//! Fills in `${filter['key']}` from the agent's config filters of the types `env` and `external`.

use std::process::Command;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Section;

static CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\$\{([^\[{}]+)\[(?:'([^']*)'|"([^"]*)"|([^\]]*))\]\}"#).unwrap());

/// What cannot be found stays as it is written.
pub fn apply(value: &str, agent: &Section) -> String {
    let call = |found: &Captures| {
        let name = agent.names("configfilters").into_iter().find(|name| *name == &found[1])?;
        let filter = agent.section(&format!("configfilters.{name}"));
        let key = key_of(found)?;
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

pub fn has_bad_key(value: &str) -> bool {
    CALL.captures_iter(value).any(|found| key_of(&found).is_none())
}

/// Flume does not see a call in one whose key has other characters.
fn key_of<'a>(found: &Captures<'a>) -> Option<&'a str> {
    let key = found.iter().skip(2).flatten().next()?.as_str();
    (!key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))).then_some(key)
}
