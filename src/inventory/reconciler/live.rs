//! The sales that this gateway has in use, and what the rest of the program may ask of one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    time::Duration,
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    StockLevels,
    batch::{ReconcileBatch, ReconcileScope},
    sale_sync::SaleSync,
    shared_ledger::SharedLedger,
    upkeep,
};
use crate::{
    domain::{Cell, JournalEntry, Place, Result, SaleId},
    inventory::{
        ledger::{self, Reservation, counts::StockCounts},
        redis::{SaleKeys, Stock, VerifiedState},
    },
    platform::{Batch, Batcher, Database, Registry, Stores, Workers, config::HoldSettings, with_timeout},
    sales::{self, Sale},
};
use futures_util::TryStreamExt;

#[derive(Clone)]
pub struct LiveSales(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub stores: Stores,
    pub open: Arc<Registry<LiveSale>>,
    holds: HoldSettings,
    existing: Batcher<Existing>,
    shared: Arc<SharedLedger>,
    /// Held while a sale is first read, with the handle that reads it.
    opening: Arc<Registry<tokio::sync::Mutex<Database>>>,
    planned: Arc<AtomicU32>,
}

impl LiveSales {
    pub fn new(stores: Stores, holds: HoldSettings, workers: &Workers) -> Self {
        Self(Arc::new(Shared {
            existing: Batcher::spawn(Existing(stores.postgres.clone())),
            shared: Arc::new(SharedLedger::new(&stores.postgres)),
            open: workers.registry(),
            opening: workers.registry(),
            planned: Arc::default(),
            stores,
            holds,
        }))
    }

    /// Reads the sale's definition on first use. It enters Redis only once someone needs it ready.
    pub async fn get(&self, id: &SaleId) -> Result<Arc<LiveSale>> {
        match self.0.open.get(id).filter(|live| !live.is_retired()) {
            Some(live) => Ok(live),
            None => Box::pin(self.open(id)).await,
        }
    }

    async fn open(&self, id: &SaleId) -> Result<Arc<LiveSale>> {
        let Shared { stores, open, holds, existing, shared, opening, planned } = &*self.0;
        if !existing.call(id.clone()).await? {
            return Err(sales::not_found(id).into());
        }
        let gate = opening.get_or_insert(id, || stores.postgres.with_growing_limit().into());
        let postgres = with_timeout("opening a sale", async { Ok(gate.lock().await) }).await?;
        match open.get(id) {
            Some(live) if !live.is_retired() => return Ok(live),
            _ => open.remove(id),
        }
        let sale = sales::load(&postgres, id, None).await?;
        let sale = sale.ok_or_else(|| sales::not_found(id))?;
        let sync = Arc::new(SaleSync::new(stores.clone(), shared.clone(), *holds, sale));
        Ok(open.get_or_insert(id, || LiveSale {
            id: id.clone(),
            keys: sync.stock.keys.clone(),
            reconciles: Batcher::spawn(ReconcileBatch { sync: sync.clone(), head: None }),
            rows: Batcher::spawn(Rows(sync.clone())),
            due: AtomicBool::default(),
            planned: planned.clone(),
            sync,
        }))
    }

    /// Asks for a sale's stock releases to be applied now, if it is open here. Otherwise the sweep applies them.
    pub fn wake(&self, id: &SaleId) {
        self.0.open.get(id).inspect(|live| live.wake());
    }

    /// Whether `wanted` is true of a sale that this gateway has in memory. Needs no store.
    pub fn any_open(&self, wanted: impl Fn(&Sale) -> bool) -> bool {
        self.0.open.all().iter().any(|live| wanted(&live.sale()))
    }

    /// Gives every hold that this gateway granted its row, as far as the stores allow.
    pub async fn flush_all(&self) {
        let open = self.0.open.all();
        futures_util::future::join_all(open.iter().filter(|live| live.is_behind()).map(|live| live.flush())).await;
    }
}

pub struct LiveSale {
    pub id: SaleId,
    pub keys: SaleKeys,
    pub(super) sync: Arc<SaleSync>,
    pub(super) reconciles: Batcher<ReconcileBatch>,
    rows: Batcher<Rows>,
    /// Whether a reconcile is planned, and for how many sales of this gateway one is.
    due: AtomicBool,
    planned: Arc<AtomicU32>,
}

impl LiveSale {
    /// The definition, at most a moment older than the ledger's.
    pub fn sale(&self) -> Arc<Sale> {
        self.sync.definition.load_full()
    }

    /// The definition as the ledger has it now. Needs no Redis.
    pub async fn current(&self) -> Result<Arc<Sale>> {
        let (head, _) = ledger::head::read(&self.sync.stores.postgres, &self.id).await?;
        self.sync.refresh(head.versions.latest).await?;
        Ok(self.sale())
    }

    /// Whether the sale has been deleted, or needs a newer release. [`LiveSales::get`] then reads it afresh.
    pub fn is_retired(&self) -> bool {
        self.sync.retired.load(Ordering::Relaxed)
    }

    /// Adopts an edit that was committed without a seal, and writes its version to Redis. Other gateways notice it on
    /// their next Redis call or, if Redis is down, at their next sweep.
    pub async fn announce(&self, sale: &Arc<Sale>) {
        self.sync.adopt(sale);
        _ = self.check().await;
    }

    pub fn stock(&self) -> &Stock {
        &self.sync.stock
    }

    /// Reconciles, and waits until the sale is ready in Redis, loading it if need be.
    pub async fn sync(&self) -> Result<()> {
        self.levels().await.map(drop)
    }

    /// As [`Self::sync`], and says how the stock then stands. Concurrent callers share the work.
    pub async fn levels(&self) -> Result<StockLevels> {
        with_timeout("loading the sale", async {
            let mut pause = Duration::from_millis(2);
            loop {
                if let Some(levels) = self.reconciles.call(ReconcileScope::Ready).await? {
                    return Ok(levels);
                }
                tokio::time::sleep(pause).await;
                pause = (pause * 3 / 2).min(Duration::from_millis(100));
            }
        })
        .await
    }

    /// Reconciles without loading the sale. Gives its levels if it is ready in Redis.
    pub async fn check(&self) -> Result<Option<StockLevels>> {
        self.reconciles.call(ReconcileScope::Check).await
    }

    /// Gives every hold that is in the journal now its row.
    pub async fn flush(&self) -> Result<()> {
        self.reconciles.call(ReconcileScope::Rows).await.map(drop)
    }

    /// Asks for the ledger's latest stock releases to be applied, without waiting.
    pub fn wake(&self) {
        self.reconciles.wake(ReconcileScope::Check);
    }

    /// The state in which holds may be granted, with its definition and the Redis connection that it
    /// was checked over. `None` calls for a [`Self::sync`].
    pub fn verified(&self) -> Option<(VerifiedState, Arc<Sale>, u64)> {
        let ((known, generation), sale) = (self.sync.state.lock().verified?, self.sale());
        let holds = generation == self.sync.stores.redis.generation() && known.version == sale.versions.latest;
        holds.then_some((known, sale, generation))
    }

    /// Notes a journal entry that this gateway wrote after the entry `link`, and plans a reconcile.
    pub fn wrote(self: &Arc<Self>, epoch: i64, link: String, entry: JournalEntry) {
        let mut state = self.sync.state.lock();
        if let Some((known, _)) = state.verified.as_mut().filter(|(known, _)| known.epoch == epoch) {
            known.seen = entry.seq;
        }
        state.note_own(link, entry);
        drop(state);
        if self.due.swap(true, Ordering::AcqRel) {
            return;
        }
        let (live, busy_sales) = (self.clone(), self.planned.fetch_add(1, Ordering::Relaxed));
        tokio::spawn(async move {
            tokio::time::sleep(upkeep::delay(&live.sync.holds, busy_sales, live.sync.stores.clock.now())).await;
            live.planned.fetch_sub(1, Ordering::Relaxed);
            live.due.store(false, Ordering::Release);
            live.reconciles.wake(ReconcileScope::Upkeep);
        });
    }

    /// Whether this gateway knows of holds that have no row yet.
    pub fn is_behind(&self) -> bool {
        let state = self.sync.state.lock();
        state.verified.is_some_and(|(known, _)| known.seen > state.cursor)
    }

    /// Records the journal entries that this gateway has written, unless Redis has lost them.
    pub async fn record_own(&self) -> Result<()> {
        self.reconciles.call(ReconcileScope::Own).await.map(drop)
    }

    /// Whether this gateway gave every hold of a recent journal entry its row.
    pub fn has_recorded(&self, entry: &str) -> bool {
        self.sync.state.lock().recorded.iter().rev().any(|id| id == entry)
    }

    /// The ledger's row for a place, if it has arrived.
    pub async fn stored_row(&self, place: Place) -> Result<Option<Reservation>> {
        self.rows.call(place).await
    }

    /// The row for a place, waiting for the journal if it has not arrived.
    pub async fn row(&self, place: Place) -> Result<Option<Reservation>> {
        if let Some(row) = self.stored_row(place).await? {
            return Ok(Some(row));
        }
        self.flush().await?;
        self.stored_row(place).await
    }

    /// The ledger's counters, which trail Redis by the holds in the journal.
    pub async fn cells(&self) -> Result<Vec<(Cell, StockCounts)>> {
        ledger::counts::cells(&self.sync.stores.postgres, &self.id).try_collect().await
    }
}

/// Asks for many ids in one query, so that a flood of unknown ones costs little.
struct Existing(Database);

impl Batch for Existing {
    type Item = SaleId;
    type Output = bool;
    const NAME: &'static str = "find_sales";
    const MAX_ITEMS: usize = 1024;

    async fn run(&mut self, ids: Vec<SaleId>) -> Result<Vec<bool>> {
        let existing: FxHashSet<SaleId> = sales::store::existing(&self.0, &ids).await?.into_iter().collect();
        Ok(ids.iter().map(|id| existing.contains(id)).collect())
    }
}

struct Rows(Arc<SaleSync>);

impl Batch for Rows {
    type Item = Place;
    type Output = Option<Reservation>;
    const NAME: &'static str = "read_rows";
    const MAX_ITEMS: usize = 1024;

    async fn run(&mut self, places: Vec<Place>) -> Result<Vec<Option<Reservation>>> {
        let rows = ledger::rows::at(&mut self.0.stores.postgres.acquire().await?, &self.0.id, &places).await?;
        let rows: FxHashMap<Place, Reservation> = rows.into_iter().map(|row| (row.id.place(), row)).collect();
        Ok(places.iter().map(|place| rows.get(place).cloned()).collect())
    }
}
