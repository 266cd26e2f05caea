//! The operator's pages. They hold no SQL or Redis, and call what the admin API calls.
//!
//! A page is a handler that takes a [`Viewer`] and fills a template that extends `layout.html`; a
//! form's handler takes a [`Form`] and answers [`done`]. Both just return their refusals. `guard`
//! has already checked the session, the role and where the request came from.

mod accounts;
mod assets;
pub mod chart;
mod cookies;
mod guard;
mod pages;
mod sign_in;
mod sourcing;
pub mod text;
mod viewer;

use axum::middleware;
use utoipa_axum::router::OpenApiRouter;

pub use self::{
    pages::{Form, Pages, done, html},
    viewer::Viewer,
};
use crate::{operators::Sessions, platform::Stores, sourcing::Sourcing};

/// What the pages call.
#[derive(Clone)]
pub struct Console {
    pub stores: Stores,
    pub sessions: Sessions,
    pub sourcing: Sourcing,
}

impl Console {
    pub fn routes(&self) -> OpenApiRouter {
        let mut pages = OpenApiRouter::new();
        pages = pages.merge(accounts::routes());
        pages = pages.merge(sourcing::routes());
        pages = pages.merge(sign_in::routes());
        pages = pages.merge(assets::routes());
        pages.layer(middleware::from_fn_with_state(self.clone(), guard::guard)).with_state(self.clone())
    }
}
