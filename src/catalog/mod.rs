//! Creating and editing sales, and showing operators how they stand.

mod edit;
mod overview;
mod routes;

use utoipa_axum::router::OpenApiRouter;

pub use edit::{Applied, EditOptions, Source};
pub use overview::{ItemOverview, Overview};

use crate::{platform::Stores, reconciler::LiveSales, waiting_room::WaitingRoom};

#[derive(Clone)]
pub struct Catalog {
    stores: Stores,
    sales: LiveSales,
}

impl Catalog {
    pub fn new(stores: Stores, sales: LiveSales) -> Self {
        Self { stores, sales }
    }

    pub fn routes(&self, room: WaitingRoom) -> OpenApiRouter {
        routes::routes().layer(axum::Extension(room)).with_state(self.clone())
    }
}
