//! Holds the draw and makes the offers, a round at a time. Any gateway may do any step, also at the same time.
//!
//! A round stores whom it has chosen, takes their holds, and then stores and announces the offers. A hold's place and
//! key follow from its entry, so a gateway that repeats another's unfinished round gets the same holds.

use futures_util::{StreamExt, future::join_all, stream};
use jiff::Timestamp;
use jiff_sqlx::ToSqlx;
use rustc_hash::FxHashMap;
use serde_json::json;

use super::{
    Entries,
    entry::{self, Entry, EntryStatus},
    list::EntryList,
    plan,
};
use crate::{
    domain::{Code, EventType, Failure, Place, Result, SaleId},
    inventory::{
        ledger::{Action, Reservation, awaited, contacts, head},
        reconciler::LiveSale,
    },
    outbox::{
        events::{self, NewEvent},
        mail::{self, NewMessage, Notice},
    },
    platform::{Connection, Pace},
    sales::{CartRequest, OfferTerms, Sale, SaleState, is_resold_room},
    selling::{codes, reservations::Offer},
};

const SALES_AT_ONCE: usize = 2;
/// Half of the shortest safety margin. A resold room cannot be cancelled at its supplier while it is held.
const MAX_RESALE_CLAIM_SECONDS: u32 = 12 * 3600;

/// What came of taking an entry's hold.
enum Taken {
    Held(Box<Reservation>),
    /// The stock was gone after all, so the entry keeps its turn.
    Short,
    /// It can never be served, such as when its buyer has reached the limit.
    Barred,
}

impl Entries {
    pub(super) async fn offer_in_all_sales(self) -> Result<Pace> {
        let due = awaited::sales_with_offers_due(&self.0.stores.postgres, self.0.stores.clock.now()).await?;
        let rounds: Vec<_> = due.into_iter().map(|sale| self.run_round(sale)).collect();
        let outcomes: Vec<_> = stream::iter(rounds).buffer_unordered(SALES_AT_ONCE).collect().await;
        // One sale that fails must not slow the others down.
        if outcomes.iter().any(|outcome| matches!(outcome, Ok(Pace::Continue))) {
            return Ok(Pace::Continue);
        }
        outcomes.into_iter().find(Result::is_err).unwrap_or(Ok(Pace::Sleep))
    }

    async fn run_round(&self, id: SaleId) -> Result<Pace> {
        let live = self.0.sales.get(&id).await?;
        let sale = live.current().await?;
        let (list, chosen) = self.choose(&live, &sale).await?;
        if chosen.is_empty() {
            let has_offers = list.settled_version.is_none() && self.may_offer(&sale);
            let goes_on = !list.awaits_draw() && (!list.is_ranked() || has_offers);
            return Ok(if goes_on { Pace::Continue } else { Pace::Sleep });
        }
        // The choice may have seen a hold end that Redis still counts against its buyer, who would be skipped for good.
        live.sync().await?;
        let taken = join_all(chosen.iter().map(|entry| self.take(&sale, &list, entry))).await;
        let taken = taken.into_iter().collect::<Result<Vec<_>>>()?;
        let pace = if taken.iter().all(|taken| matches!(taken, Taken::Short)) { Pace::Sleep } else { Pace::Continue };
        self.finish(&sale, chosen, taken).await.map(|()| pace)
    }

    fn may_offer(&self, sale: &Sale) -> bool {
        sale.phase(self.0.stores.clock.now()) == SaleState::Open && !sale.paused && sale.settings.takes_entries()
    }

    /// The entries of an unfinished round, or else those of a new one. While a draw is being ranked there are none.
    async fn choose(&self, live: &LiveSale, sale: &Sale) -> Result<(EntryList, Vec<Entry>)> {
        // The ledger's counters must have every hold.
        live.sync().await?;
        let (mut transaction, now) = (self.0.stores.postgres.for_long_work().begin().await?, self.0.stores.clock.now());
        let mut list = EntryList::lock(&mut transaction, sale, now).await?;
        let unfinished = "SELECT to_jsonb(e) FROM entries e WHERE sale = $1 AND status = 'chosen' ORDER BY turn";
        let mut chosen = entry::fetch(&mut *transaction, sqlx::query_scalar(unfinished).bind(&sale.id)).await?;
        if !list.awaits_draw() && !list.is_ranked() {
            list.rank_more(&mut transaction, &sale.id).await?;
        } else if chosen.is_empty() && list.is_ranked() && self.may_offer(sale) {
            let round = plan::choose(&mut transaction, sale, now).await?;
            // After an edit, the stock that was just read may belong to other settings than these.
            if head::read(&mut *transaction, &sale.id).await?.0.versions.sealed() != sale.versions.sealed() {
                return Ok((list, Vec::new()));
            }
            chosen = round.entries;
            (list.planned_version, list.planned_until) = (sale.versions.sealed(), round.until.map(ToSqlx::to_sqlx));
            list.settled_version = chosen.is_empty().then_some(list.planned_version);
            list.keeps_all &= !chosen.is_empty();
            mark_chosen(&mut transaction, &mut chosen).await?;
        }
        list.save(&mut transaction, &sale.id).await?;
        transaction.commit().await?;
        Ok((list, chosen))
    }

    async fn take(&self, sale: &Sale, list: &EntryList, entry: &Entry) -> Result<Taken> {
        let (draw, settings) = (list.draw(), &sale.settings);
        let was_drawn = entry.number < draw.first + draw.size.unwrap_or(0);
        let terms = settings.raffle.filter(|_| was_drawn).or(settings.waiting_list).or(settings.raffle);
        let OfferTerms { mut claim_seconds } = terms.unwrap_or_default();
        if entry.items.iter().any(|line| is_resold_room(&line.sku)) {
            claim_seconds = claim_seconds.min(MAX_RESALE_CLAIM_SECONDS);
        }
        let (place, order) = (Place::of_entry(entry.number), CartRequest::new(entry.items.clone())?);
        let offer = Offer { place, name: entry.id.to_string(), buyer: entry.buyer.clone(), order, claim_seconds };
        match self.0.reservations.hold_offer(&sale.id, offer).await {
            Ok(row) => Ok(Taken::Held(Box::new(row))),
            Err(Failure::Refused(refusal)) => match refusal.code {
                Code::Unavailable => Err(refusal.into()),
                Code::LimitReached | Code::HoldEnded | Code::TokenSpent | Code::IdempotencyKeyReused => {
                    Ok(Taken::Barred)
                }
                _ => Ok(Taken::Short),
            },
            Err(failure) => Err(failure),
        }
    }

    async fn finish(&self, sale: &Sale, chosen: Vec<Entry>, taken: Vec<Taken>) -> Result<()> {
        let (mut transaction, now) = (self.0.stores.postgres.begin().await?, self.0.stores.clock.now());
        let mut list = EntryList::lock(&mut transaction, sale, now).await?;
        let ids = Vec::from_iter(chosen.iter().map(|entry| entry.id));
        let taken: FxHashMap<_, _> = ids.iter().zip(&taken).collect();
        let (mut changed, mut offers, mut unwanted) = (Vec::new(), Vec::new(), Vec::new());
        // Another gateway may have finished this round meanwhile.
        for mut entry in entry::by_id(&mut *transaction, &sale.id, &ids).await? {
            entry.status = match (entry.status, taken[&entry.id]) {
                (EntryStatus::Chosen | EntryStatus::Waiting, Taken::Held(row)) => {
                    entry.reservation = Some(row.id);
                    offers.push((changed.len(), &**row));
                    EntryStatus::Offered
                }
                (EntryStatus::Chosen, Taken::Short) => EntryStatus::Waiting,
                (EntryStatus::Chosen, Taken::Barred) => EntryStatus::Skipped,
                (EntryStatus::Left | EntryStatus::Skipped, Taken::Held(row)) if entry.reservation.is_none() => {
                    unwanted.push(row);
                    continue;
                }
                _ => continue,
            };
            list.settled_version = None;
            changed.push(entry);
        }
        entry::save(&mut transaction, &Vec::from_iter(&changed)).await?;
        list.save(&mut transaction, &sale.id).await?;
        let offers = Vec::from_iter(offers.into_iter().map(|(at, row)| (&changed[at], row)));
        self.announce(&mut transaction, &sale.id, &offers, now).await?;
        transaction.commit().await?;
        // Nobody will hear of these holds, so their stock need not wait for them to expire.
        for row in unwanted.into_iter().filter(|row| row.status.is_live()) {
            self.0.reservations.change(&sale.id, row.id, Action::Cancel).await?;
        }
        Ok(())
    }

    /// Gives each hold its entry's contact, and tells the shop and the entrants.
    async fn announce(
        &self,
        transaction: &mut Connection,
        sale: &SaleId,
        offers: &[(&Entry, &Reservation)],
        now: Timestamp,
    ) -> Result<()> {
        let (mut known, mut events, mut messages) = (Vec::new(), Vec::new(), Vec::new());
        for (entry, row) in offers {
            let (place, url) = (row.id.place(), self.0.room.tokens().entry_url(sale, entry.id.0));
            if !entry.contact.0.is_empty() {
                let (contact, language) = (Some(entry.contact.clone()), entry.language.clone());
                known.push((place, contacts::Details { contact, language, ..Default::default() }));
            }
            let details =
                json!({ "entry": { "id": entry.id, "number": entry.number, "rank": entry.rank(), "url": url } });
            events.push(NewEvent { details: Some(details), ..row.event(EventType::EntryOffered) });
            if let Some(to) = entry.contact.email().filter(|_| self.0.sends_mail) {
                let notice =
                    Notice { name: "offer".into(), link: Some(url), until: Some(row.expires_at), ..Notice::default() };
                messages.push(NewMessage::notice(to, entry.language.as_deref(), notice));
            }
        }
        contacts::save(&mut *transaction, sale, &Vec::from_iter(known.iter().map(|(place, it)| (*place, it)))).await?;
        mail::queue(transaction, sale, &messages, now).await?;
        events::record(transaction, sale, &events, now).await
    }
}

/// Stores the choice. An entry whose code has been revoked is skipped instead.
async fn mark_chosen(transaction: &mut Connection, entries: &mut Vec<Entry>) -> Result<()> {
    let used = Vec::from_iter(entries.iter().filter_map(|entry| Some((&entry.sale, entry.code?))));
    let revoked = codes::revoked(&mut *transaction, &used).await?;
    let is_revoked = |entry: &Entry| entry.code.is_some_and(|code| revoked.contains(&code));
    // The stock of a skipped entry may be due to one that was passed over, so the others wait for the next round.
    if !revoked.is_empty() {
        entries.retain(is_revoked);
    }
    let status = if revoked.is_empty() { EntryStatus::Chosen } else { EntryStatus::Skipped };
    entries.iter_mut().for_each(|entry| entry.status = status);
    entry::save(transaction, &Vec::from_iter(&*entries)).await?;
    entries.retain(|entry| entry.status == EntryStatus::Chosen);
    Ok(())
}
