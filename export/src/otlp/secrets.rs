//! Keeping tokens out of messages that quote a server. An error page often repeats the request: "Cannot POST /TOKEN".

use super::settings::Settings;
use super::url;
use percent_encoding::percent_decode_str;
use std::cmp::Reverse;

/// A shorter piece is no token, and hiding it would garble ordinary words.
const SHORTEST: usize = 4;
/// Pieces that every request has.
const PUBLIC: [&str; 3] = ["logs", "Basic", "Bearer"];

/// The pieces of the URLs and headers that may be tokens, longest first.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(settings: &Settings) -> Secrets {
        let endpoint = &settings.endpoint;
        let query_values = endpoint.query().unwrap_or_default().split('&');
        let query_values = query_values.map(|item| item.split_once('=').map_or(item, |(_, value)| value));
        let user_infos = [Some(endpoint), settings.proxy.as_ref().map(|proxy| &proxy.url)];
        let user_infos = user_infos.into_iter().flatten().filter_map(url::user_info).flat_map(|both| both.split(':'));
        let headers = settings.headers.values().filter_map(|value| value.to_str().ok());

        let mut pieces = Vec::new();
        for piece in endpoint.path().split('/').chain(query_values).chain(user_infos) {
            pieces.push(piece.to_owned());
            pieces.push(percent_decode_str(piece).decode_utf8_lossy().into_owned());
        }
        pieces.extend(headers.flat_map(str::split_whitespace).map(str::to_owned));
        pieces.retain(|piece| piece.len() >= SHORTEST && !PUBLIC.contains(&piece.as_str()));
        pieces.sort_by_key(|piece| Reverse(piece.len()));
        Secrets(pieces)
    }

    pub(super) fn hide_in(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}
