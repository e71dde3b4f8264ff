//! Sends requests, and tells a success from everything else.

use std::io::Read;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};
use ureq::{Agent, SendBody};

use super::Ending;
use super::failure::{Failure, Privacy};
use crate::config::{Address, Connection};
use crate::support::lock;

/// Old servers close an idle connection after 3 s.
const IDLE_AGE: Duration = Duration::from_secs(2);
const MAX_ANSWER: u64 = 64 << 20;

pub struct Request<'a> {
    pub parameters: &'a [(String, String)],
    pub body: &'a [u8],
    pub gzip: bool,
    /// An insert, whose answer must be empty and whose errors may quote rows.
    pub has_rows: bool,
    /// Sending it twice does no harm, so it may be cut off to stop sooner.
    pub repeatable: bool,
    /// Beyond `queryTimeout`.
    pub extra_time: Duration,
}

pub struct Http {
    connection: Connection,
    log_raw_data: bool,
    config: ureq::config::Config,
    /// For requests that are not repeatable, and for those that are.
    agents: Mutex<[Agent; 2]>,
}

impl Http {
    pub fn new(connection: &Connection, log_raw_data: bool) -> Result<Self, String> {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(connection.proxy.clone())
            .tls_config(tls(connection)?)
            .timeout_connect(Some(connection.connect_timeout))
            .max_idle_age(IDLE_AGE)
            .max_idle_connections(256)
            .max_idle_connections_per_host(64)
            .user_agent(concat!("flume-clickhouse-sink/", env!("CARGO_PKG_VERSION")))
            .build();
        let agents = Mutex::new([config.new_agent(), config.new_agent()]);
        let http = Http { connection: connection.clone(), log_raw_data, config, agents };
        http.password().map(|_| http)
    }

    /// Read each time, so that a rotated password needs no restart.
    fn password(&self) -> Result<String, String> {
        let Some(path) = &self.connection.password_file else { return Ok(self.connection.password.clone()) };
        Ok(String::from_utf8_lossy(crate::parse::trim_line(&read("passwordFile", path)?)).into_owned())
    }

    /// Ends the repeatable requests that are under way.
    pub fn cut_repeatable(&self) {
        std::mem::replace(&mut lock(&self.agents)[1], self.config.new_agent()).shutdown();
    }

    /// Ends all requests, and fails all later ones.
    pub fn shut_down(&self) {
        lock(&self.agents).iter().cloned().for_each(Agent::shutdown);
    }

    pub fn post(&self, address: &Address, request: &Request) -> Result<Vec<u8>, Failure> {
        let password = self.password().map_err(Failure::set_up)?;
        let login = BASE64_STANDARD.encode(format!("{}:{password}", self.connection.user));
        let fail = |ending, text: &str| {
            let headers = self.connection.headers.iter().filter_map(|(_, value)| value.to_str().ok());
            // Masking a shorter text would give it away by where the marks fall.
            let secrets = [&login[..], &password].into_iter().chain(headers).filter(|secret| secret.len() > 3);
            let privacy = Privacy { hides_rows: request.has_rows && !self.log_raw_data, secrets: secrets.collect() };
            Failure::of_request(&address.to_string(), ending, text, &privacy)
        };
        let agent = lock(&self.agents)[usize::from(request.repeatable)].clone();
        let timeout = self.connection.connect_timeout + self.connection.query_timeout + request.extra_time;
        let builder = agent.post(format!("{address}/")).config().timeout_global(Some(timeout));
        let mut builder = builder.timeout_recv_response(Some(timeout - self.connection.connect_timeout)).build();
        builder = builder.query_pairs(request.parameters.iter().map(|(name, value)| (name, value)));
        let own_login = ["authorization", "x-clickhouse-user", "x-clickhouse-key"];
        if !self.connection.headers.iter().any(|(name, _)| own_login.contains(&name.as_str())) {
            builder = builder.header("Authorization", format!("Basic {login}"));
        }
        if request.gzip {
            builder = builder.header("Content-Encoding", "gzip");
        }
        builder = self.connection.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        let mut unsent = request.body;
        let response = builder.header("Content-Length", unsent.len()).send(SendBody::from_reader(&mut unsent));
        let silence = if unsent.is_empty() { Ending::NoAnswer } else { Ending::NotSent };
        let mut response = response.map_err(|error| fail(silence, &error.to_string()))?;
        let mut answer = Vec::new();
        let read = response.body_mut().as_reader().take(MAX_ANSWER).read_to_end(&mut answer);
        let (status, marked) = (response.status().as_u16(), response.headers().get("X-ClickHouse-Exception-Code"));
        if status == 200 && marked.is_none() && (!request.has_rows || answer.trim_ascii().is_empty()) {
            return read.map(|_| answer).map_err(|error| fail(Ending::NoAnswer, &error.to_string()));
        }
        let text = String::from_utf8_lossy(&answer);
        let code = marked.and_then(|code| code.to_str().ok()?.parse().ok()).or_else(|| leading_code(&text));
        Err(fail(Ending::Answer { status, code }, &text))
    }
}

fn leading_code(text: &str) -> Option<u32> {
    text.trim_start().strip_prefix("Code: ")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn read(key: &str, path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read `{key}` {}: {error}", path.display()))
}

fn certificates(key: &str, path: &Path) -> Result<Vec<Certificate<'static>>, String> {
    let pem = read(key, path)?;
    let found = ureq::tls::parse_pem(&pem).map_while(Result::ok);
    let found: Vec<_> =
        found.filter_map(|item| if let PemItem::Certificate(one) = item { Some(one) } else { None }).collect();
    if found.is_empty() {
        Err(format!("`{key}` {} holds no certificate in PEM form", path.display()))
    } else {
        Ok(found)
    }
}

fn tls(connection: &Connection) -> Result<TlsConfig, String> {
    let mut tls = TlsConfig::builder();
    if let Some(path) = &connection.ca_file {
        tls = tls.root_certs(RootCerts::new_with_certs(&certificates("caFile", path)?));
    }
    if let Some((chain, key)) = &connection.identity {
        let no_key = |_| format!("`keyFile` {} holds no unencrypted private key in PEM form", key.display());
        let key = PrivateKey::from_pem(&read("keyFile", key)?).map_err(no_key)?;
        tls = tls.client_cert(Some(ClientCert::new_with_certs(&certificates("certFile", chain)?, key)));
    }
    Ok(tls.build())
}
