//! The page's scripts and styles, at an address that changes whenever one of them does.

use std::sync::LazyLock;

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};

use crate::{
    domain::{Code, Result},
    http::Path,
};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] =
    files!["page.css", "page.js", "browser.js", "items.js", "stays.js", "handoff.js", "work.js"];

pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&FILES.iter().fold(Sha256::new(), |hash, (_, text)| hash.chain_update(text)).finalize()[..6])
});

/// A script or style of the buyer's page
#[utoipa::path(get, path = "/storefront/{version}/{file}", tag = "pages",
    params(("version" = String, Path), ("file" = String, Path)), responses((status = 200)))]
pub async fn file(Path((version, name)): Path<(String, String)>) -> Result<Response> {
    let (_, text) = FILES.iter().find(|file| file.0 == name).ok_or_else(|| Code::NotFound.because("no such file"))?;
    let kind = if name.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    // During an upgrade a page may ask a gateway of another version, whose file must not be kept.
    let caching = if version == *VERSION { "public, max-age=31536000, immutable" } else { "no-store" };
    Ok(([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, caching)], *text).into_response())
}
