//! What went wrong with a request, and what follows from it.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing was stored, and the same request may succeed later.
    Retry,
    /// Any of the rows may have been stored.
    Unknown,
    /// Nothing was stored, perhaps because the table has changed.
    StaleSchema,
    /// Nothing was stored, because of particular rows.
    Rows,
    /// Nothing was stored, because the rows span too many partitions.
    Partitions,
    /// The table has the rows, but a materialized view does not.
    View,
    /// Nothing was stored, and nothing will be until someone acts.
    SetUp,
}

/// How far a request got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The body was not sent whole, and the server stores nothing of a cut one.
    NotSent,
    NoAnswer,
    /// An answer that is no success. ClickHouse's own have a code.
    Answer {
        status: u16,
        code: Option<u32>,
    },
}

/// The one place where a failure is judged. `text` is the server's message.
pub fn classify(ending: Ending, text: &str) -> Verdict {
    let code = match ending {
        Ending::NotSent => return Verdict::Retry,
        Ending::Answer { code: Some(code), .. } => code,
        Ending::Answer { status: 429, .. } => return Verdict::Retry,
        Ending::Answer { status: 408 | 499, .. } => return Verdict::Unknown,
        Ending::Answer { status: 300..500, .. } => return Verdict::SetUp,
        Ending::Answer { .. } | Ending::NoAnswer => return Verdict::Unknown,
    };
    // A message can quote a row, so the server's own remarks are looked for only where no row's text can stand.
    let remarks = without_quoted(text);
    let verdict = match code {
        3 | 40 | 201 | 202 | 203 | 271 | 285 | 286 | 354 | 473 | 561 | 618 | 745 => Verdict::Retry,
        252 if remarks.contains("Too many partitions") => Verdict::Partitions,
        252 => Verdict::Retry,
        117 if remarks.contains("while reading header") => Verdict::StaleSchema,
        53 | 70 if row_number(&remarks).is_some() => Verdict::Rows,
        8 | 10 | 16 | 20 | 32 | 33 | 44 | 47 | 53 | 60 | 70 | 81 | 128 | 131 | 368 => Verdict::StaleSchema,
        6 | 26 | 27 | 38 | 41 | 69 | 72 | 117 | 153 | 190 | 321 | 349 | 376 | 395 | 407 | 467 | 469 | 675 | 676
        | 691 => Verdict::Rows,
        36 if row_number(&remarks).is_some() || remarks.contains("while executing") => Verdict::Rows,
        36 | 48 | 55 | 62 | 73 | 89 | 115 | 164 | 192..=195 | 291 | 344 | 381 | 452 | 472 | 497 | 516 | 774 => {
            Verdict::SetUp
        }
        _ => Verdict::Unknown,
    };
    match (verdict, code) {
        // These can strike a view before the table has been written, or after.
        (_, 60 | 81 | 242 | 252 | 497) if verdict != Verdict::Partitions && remarks.contains(VIEW) => Verdict::Unknown,
        _ if remarks.contains(VIEW) => Verdict::View,
        _ => verdict,
    }
}

const VIEW: &str = "while pushing to view";

fn without_quoted(text: &str) -> String {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#).unwrap());
    // An apostrophe in the server's own prose would pair up with a later quote.
    static PROSE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"n't\b").unwrap());
    QUOTED.replace_all(&PROSE.replace_all(text, "nt"), "''").into_owned()
}

fn row_number(remarks: &str) -> Option<usize> {
    static ROW: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"at row (\d+)").unwrap());
    ROW.captures(remarks)?[1].parse().ok()
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub verdict: Verdict,
    pub code: Option<u32>,
    /// Safe to log: it quotes no row.
    pub summary: String,
    /// The server's own words, which may quote rows.
    pub detail: String,
    /// Another host may do better at once.
    pub try_elsewhere: bool,
}

impl Failure {
    pub fn new(verdict: Verdict, summary: impl Into<String>) -> Self {
        Failure { verdict, code: None, summary: summary.into(), detail: String::new(), try_elsewhere: false }
    }

    pub fn set_up(summary: impl Into<String>) -> Self {
        Failure::new(Verdict::SetUp, summary)
    }

    /// `quotable` says that the message may be logged whatever it holds.
    pub(super) fn of_request(place: &str, ending: Ending, text: &str, quotable: bool) -> Self {
        let verdict = classify(ending, text);
        let line: String = text.trim().chars().take(600).map(|c| if c.is_control() { ' ' } else { c }).collect();
        let code = if let Ending::Answer { code, .. } = ending { code } else { None };
        let mut failure = Failure { code, detail: text.trim().to_owned(), ..Failure::new(verdict, "") };
        let is_about_server =
            matches!(code, Some(16 | 60 | 81 | 159 | 209 | 210 | 216 | 225 | 241 | 242 | 243 | 279 | 319 | 999));
        failure.summary = match ending {
            Ending::NotSent => format!("cannot reach {place}: {line}"),
            Ending::NoAnswer => format!("no answer from {place}: {line}"),
            Ending::Answer { status: status @ 300..400, .. } => {
                format!("{place} redirects (HTTP {status}); set `host` to the final address")
            }
            Ending::Answer { status, code: None } => format!("{place} answers HTTP {status}: {line}"),
            _ if quotable || is_about_server || matches!(verdict, Verdict::Retry | Verdict::SetUp) => {
                format!("{place} answers {line}")
            }
            _ => format!("{place} answers {}", failure.code_and_name()),
        };
        failure.summary += match code {
            Some(192..=194 | 516) => "; check `user` and `password`",
            Some(452) => "; `settings.<name> = unset` keeps the sink from sending a setting",
            _ => "",
        };
        failure
    }

    /// Such as `code 469 (VIOLATED_CONSTRAINT)`.
    pub fn code_and_name(&self) -> String {
        static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\([A-Z][A-Z0-9_]{4,}\)").unwrap());
        let remarks = without_quoted(&self.detail);
        let name = NAME.find_iter(&remarks).last().map_or("", |name| name.as_str());
        format!("code {} {name}", self.code.unwrap_or_default()).trim_end().to_owned()
    }

    /// The row that the server blames, counted from 0. It is a hint and no more.
    pub fn row(&self) -> Option<usize> {
        row_number(&without_quoted(&self.detail))?.checked_sub(1)
    }

    /// The view that threw.
    pub fn view(&self) -> Option<&str> {
        self.detail.rsplit_once(VIEW)?.1.split_whitespace().next().map(|name| name.trim_end_matches([',', '.', ':']))
    }

    /// Whether it comes from behind a Distributed table, whose other shards may have stored their part.
    pub fn is_from_shard(&self) -> bool {
        self.detail.contains("Insertion status") || self.detail.contains("Received from")
    }

    /// Whether a server said no, as opposed to saying nothing or being busy.
    pub fn is_refusal(&self) -> bool {
        self.code.is_some_and(|code| ![159, 209, 241, 394, 439].contains(&code)) && self.verdict != Verdict::Retry
    }
}

#[cfg(test)]
mod tests {
    use super::{Ending, Verdict, classify};

    #[test]
    fn failures_are_judged_by_code_and_by_the_servers_own_words() {
        let cases = [
            (252, "Too many parts (3001)", Verdict::Retry),
            (252, "Too many partitions for single INSERT block", Verdict::Partitions),
            (117, "Type of 'a' must be Int8: (while reading header)", Verdict::StaleSchema),
            (117, "Cannot parse JSON: (at row 7)", Verdict::Rows),
            (395, "no: while pushing to view d.v (1234)", Verdict::View),
            (469, "violated at row 2. Column values: s = 'while pushing to view d.v'", Verdict::Rows),
            (516, "Authentication failed", Verdict::SetUp),
            (530, "no kin of 53", Verdict::Unknown),
        ];
        for (code, text, verdict) in cases {
            assert_eq!(classify(Ending::Answer { status: 500, code: Some(code) }, text), verdict, "{text}");
        }
    }

    #[test]
    fn an_answer_without_a_code_is_never_a_success() {
        let verdict = |status| classify(Ending::Answer { status, code: None }, "");
        assert_eq!(
            [200, 302, 413, 429, 502].map(verdict),
            [Verdict::Unknown, Verdict::SetUp, Verdict::SetUp, Verdict::Retry, Verdict::Unknown]
        );
    }
}
