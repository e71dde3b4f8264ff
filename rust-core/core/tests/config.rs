//! The keys that the code reads, against the manual and against mistakes.

use std::collections::BTreeSet;
use std::path::Path;

use flume_clickhouse_core::Config;

fn config(pairs: &[(&str, &str)]) -> Result<Config, String> {
    Config::new("k1", Path::new("/home/flume"), pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())))
}

fn problem(extra: (&str, &str)) -> String {
    config(&[("host", "h"), ("table", "t"), extra]).err().expect("the config was accepted")
}

#[test]
fn the_manual_lists_exactly_the_keys_that_are_read() {
    let manual = include_str!("../../../docs/configuration.md").split_once("## Connection").unwrap().1;
    let listed = manual.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.to_owned()));
    assert_eq!(listed.collect::<BTreeSet<_>>(), Config::keys().into_iter().collect());
}

#[test]
fn keys_may_carry_the_prefix() {
    let config =
        config(&[("clickhouse.host", "h"), ("clickhouse.table", "t"), ("clickhouse.batchSize", "2000")]).unwrap();
    assert_eq!(config.batch_size, 2000);
    assert_eq!(config.connection.hosts[0].to_string(), "http://h:8123");
    assert_eq!(config.state_dir, Path::new("/home/flume/.flume/clickhouse/default.t/k1"));
}

#[test]
fn every_spelling_of_a_host_is_read() {
    let cases = [
        ("a:9, b", "http://a:9 http://b:8123"),
        ("https://a", "https://a:8443"),
        ("http://[::1]:81/", "http://[::1]:81"),
        ("jdbc:clickhouse://a:81,b:82/logs", "http://a:81 http://b:82"),
    ];
    for (text, expected) in cases {
        let hosts = config(&[("host", text), ("table", "t")]).unwrap().connection.hosts;
        assert_eq!(hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn a_mistake_names_its_key() {
    assert_eq!(problem(("batchsize", "5")), "unknown key `batchsize`; the nearest valid one is `batchSize`");
    assert_eq!(problem(("workers", "0")), "`workers` is \"0\": expected a whole number from 1 to 64");
    assert!(problem(("compression", "zstdd")).contains("expected one of zstd, "));
    assert!(problem(("password", "${env:SECRET}")).starts_with("`password` holds a ${…}"));
}

#[test]
fn a_password_in_a_host_is_refused_and_not_repeated() {
    let problem = config(&[("host", "http://me:hunter2@h"), ("table", "t")]).err().unwrap();
    assert!(problem.starts_with("`host` must hold no credentials") && !problem.contains("hunter2"));
}
