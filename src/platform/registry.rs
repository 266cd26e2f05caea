//! What a gateway keeps in memory for each sale in use.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::domain::SaleId;

struct Slot<T> {
    value: Arc<T>,
    used: AtomicBool,
}

/// Holds only sales that exist, so callers cannot make it grow.
pub struct Registry<T>(RwLock<FxHashMap<SaleId, Slot<T>>>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T> Registry<T> {
    pub fn get(&self, sale: &SaleId) -> Option<Arc<T>> {
        let slots = self.0.read();
        let slot = slots.get(sale)?;
        slot.used.store(true, Ordering::Relaxed);
        Some(slot.value.clone())
    }

    pub fn get_or_insert(&self, sale: &SaleId, make: impl FnOnce() -> T) -> Arc<T> {
        let mut slots = self.0.write();
        let slot = slots.entry(sale.clone()).or_insert_with(|| Slot { value: Arc::new(make()), used: true.into() });
        slot.value.clone()
    }

    pub fn remove(&self, sale: &SaleId) {
        self.0.write().remove(sale);
    }

    /// Every value, without counting as a use.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.read().values().map(|slot| slot.value.clone()).collect()
    }

    /// Forgets what nobody holds and nobody has asked for since the last call.
    pub fn evict_unused(&self) {
        self.0.write().retain(|_, slot| slot.used.swap(false, Ordering::Relaxed) || Arc::strong_count(&slot.value) > 1);
    }
}
