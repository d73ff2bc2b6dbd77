//! Reading environment variables in the forms that OpenTelemetry defines. No text repeats what may be a secret.

use super::url;
use gpulog_process::files;
use percent_encoding::percent_decode_str;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use ureq::tls::{Certificate, PemItem, PrivateKey, parse_pem};

/// What a timeout of zero stands for, which is no limit.
pub(super) const LONGEST_TIME: Duration = Duration::from_millis(i32::MAX as u64);

/// A variable that is set and not blank.
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) value: String,
}

impl Variable {
    pub(super) fn refuse(&self, why: impl Display) -> String {
        format!("{}={:?}: {why}", self.name, self.value)
    }

    pub(super) fn number<T: FromStr>(&self, unit: &str) -> Result<T, String> {
        self.value.parse().map_err(|_| self.refuse(format!("write a whole number of {unit}")))
    }

    pub(super) fn time(&self) -> Result<Duration, String> {
        Ok(Duration::from_millis(self.number("milliseconds")?).min(LONGEST_TIME))
    }

    pub(super) fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    /// `a=1,b=2`, with percent signs decoded.
    pub(super) fn pairs(&self) -> Result<Vec<(String, String)>, String> {
        let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let pair = |(index, item): (usize, &str)| match item.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => Ok((decoded(name), decoded(value))),
            _ => Err(format!("{}: item {} is not NAME=VALUE; write a comma in a value as %2C", self.name, index + 1)),
        };
        self.value.split(',').enumerate().filter(|(_, item)| !item.trim().is_empty()).map(pair).collect()
    }

    pub(super) fn headers(&self) -> Result<HeaderMap, String> {
        let header = |(name, value): (String, String)| {
            let refuse = |part: &str| format!("{}: a header's {part} has a character that HTTP forbids", self.name);
            let name = HeaderName::try_from(name).map_err(|_| refuse("name"))?;
            let mut value = HeaderValue::try_from(value).map_err(|_| refuse("value"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        self.pairs()?.into_iter().map(header).collect()
    }

    /// Its value with `path` added.
    pub(super) fn url(&self, path: &str) -> Result<Uri, String> {
        let (base, query) = self.value.split_at(self.value.find('?').unwrap_or(self.value.len()));
        let base = if path.is_empty() { base } else { base.trim_end_matches('/') };
        let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        let url = url::parse(&format!("{base}{path}{query}")).filter(is_http);
        url.ok_or_else(|| format!("{}: write a URL with http or https, such as http://collector:4318", self.name))
    }

    fn file(&self) -> Result<Vec<u8>, String> {
        files::read(&self.value).map_err(|error| self.refuse_file(error))
    }

    /// Some tools take the key itself in such a variable, where this one takes a path.
    pub(super) fn refuse_file(&self, why: impl Display) -> String {
        if self.value.contains("-----BEGIN") {
            return format!("{}: write the path of a file, not its contents", self.name);
        }
        self.refuse(why)
    }

    pub(super) fn certificates(&self) -> Result<Vec<Certificate<'static>>, String> {
        let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
        let found: Vec<_> = parse_pem(&self.file()?).filter_map(certificate).collect();
        if found.is_empty() { Err(self.refuse("the file has no certificate in PEM")) } else { Ok(found) }
    }

    pub(super) fn key(&self) -> Result<PrivateKey<'static>, String> {
        PrivateKey::from_pem(&self.file()?).map_err(|_| self.refuse("the file has no private key in PEM"))
    }
}

/// An environment, and the warnings about what was ignored in it.
pub(super) struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    pub(super) warnings: Vec<String>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Variables<'a> {
        Variables { lookup, warnings: Vec::new() }
    }

    pub(super) fn get(&self, name: &str) -> Option<Variable> {
        let value = (self.lookup)(name)?.trim().to_owned();
        (!value.is_empty()).then(|| Variable { name: name.to_owned(), value })
    }

    /// The first of these that is set.
    pub(super) fn first_of(&self, names: &[impl AsRef<str>]) -> Option<Variable> {
        names.iter().find_map(|name| self.get(name.as_ref()))
    }

    /// The first value that `parse` accepts. The specification has a bad number or choice count as unset, with a
    /// warning, since one environment serves exporters that support different values.
    pub(super) fn first_valid<T>(
        &mut self,
        names: &[impl AsRef<str>],
        parse: impl Fn(&Variable) -> Result<T, String>,
    ) -> Option<T> {
        for name in names {
            let Some(variable) = self.get(name.as_ref()) else { continue };
            match parse(&variable) {
                Ok(value) => return Some(value),
                Err(why) => self.warnings.push(format!("ignoring {why}")),
            }
        }
        None
    }
}
