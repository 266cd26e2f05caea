//! Creating and editing sales, and showing operators how they stand.

mod edit;
mod overview;
mod routes;

use utoipa_axum::router::OpenApiRouter;

pub use edit::{Applied, EditOptions, Source};
pub use overview::{ItemOverview, Overview};

use crate::{platform::Stores, reconciler::LiveSales};

#[derive(Clone)]
pub struct Catalog {
    stores: Stores,
    sales: LiveSales,
}

impl Catalog {
    pub fn new(stores: Stores, sales: LiveSales) -> Self {
        Self { stores, sales }
    }

    pub fn routes(&self) -> OpenApiRouter {
        routes::routes().with_state(self.clone())
    }
}
