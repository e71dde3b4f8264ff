//! Fills in `${env:NAME}`, `${sys:name}` and `${other.key}`. What cannot be found stays as it is written.

use std::collections::BTreeMap;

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
    /// Also returns a key of the file that gave a value, if any did. Flume looks only among the keys that it has
    /// already filled in, and goes through them in the order of their hashes.
    pub fn fill(&self, text: &str) -> (String, Option<String>) {
        let mut lender = None;
        (self.fill_at(text, 0, &mut lender), lender)
    }

    fn fill_at(&self, mut text: &str, depth: usize, lender: &mut Option<String>) -> String {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${").filter(|_| depth < MAX_DEPTH) {
            let escaped = before.strip_suffix('$');
            filled += escaped.unwrap_or(before);
            let Some(end) = closing_brace(after).filter(|_| escaped.is_none()) else {
                filled += "${";
                text = after;
                continue;
            };
            let expression = self.fill_at(&after[..end], depth + 1, lender);
            let (name, default) = expression.split_once(":-").map_or((&*expression, None), |(n, d)| (n, Some(d)));
            filled += &match self.find(name, lender).or(default.map(str::to_owned)) {
                Some(value) => self.fill_at(&value, depth + 1, lender),
                None => format!("${{{}}}", &after[..end]),
            };
            text = &after[end + 1..];
        }
        filled + text
    }

    fn find(&self, name: &str, lender: &mut Option<String>) -> Option<String> {
        let (source, name) = name.split_once(':').unwrap_or(("", name));
        let found = match source.to_lowercase().as_str() {
            "env" => std::env::var(name).ok(),
            "sys" => self.system.get(name).cloned(),
            _ => None,
        };
        let takes_bare_names = self.system.get(BARE_NAMES.0).is_some_and(|class| class == BARE_NAMES.1);
        let from_file = || self.file.get(name).cloned().inspect(|_| _ = lender.get_or_insert_with(|| name.to_owned()));
        found.or_else(from_file).or_else(|| std::env::var(name).ok().filter(|_| takes_bare_names))
    }
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    text.match_indices(['{', '}']).find_map(|(at, brace)| {
        open += if brace == "}" { -1 } else { i32::from(text[..at].ends_with('$')) };
        (open == 0).then_some(at)
    })
}
