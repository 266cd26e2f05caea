//! Checks a request to enter, and makes an entry of it.

use std::sync::Arc;

use axum::http::request::Parts;
use jiff::Timestamp;
use serde::Deserialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    Entries,
    entry::{self, Entry, EntryId, EntryStatus},
    plan,
};
use crate::{
    domain::{BuyerId, Code, Contact, GroupId, Refusal, Result, ensure_field},
    inventory::ledger::{awaited, counts, rows},
    sales::{self, CartRequest, RequestedLine, Sale, SaleState},
};

const MAX_LINES: usize = 20;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EntryRequest {
    /// An offer is for all of them together.
    items: Vec<RequestedLine>,
    code: Option<String>,
    /// Offers are mailed to its `email`. Without a buyer token or a code, that must first be confirmed.
    contact: Option<Contact>,
    /// The language of that mail, such as `de`.
    lang: Option<String>,
}

/// Refuses unless the sale takes entries now.
fn check_open(sale: &Sale, now: Timestamp) -> Result<(), Refusal> {
    match sale.phase(now) {
        SaleState::Draft => Err(sales::not_found(&sale.id)),
        _ if !sale.settings.takes_entries() => Err(Entry::not_taken()),
        SaleState::Scheduled if sale.settings.raffle.is_some() => Ok(()),
        _ => sale.require_open(now),
    }
}

/// Refuses what could not be offered to a member of these groups.
fn check_wish(sale: &Sale, order: &CartRequest, groups: &[GroupId], now: Timestamp) -> Result<(), Refusal> {
    let at = if sale.gathers_entries(now) { plan::opening(sale, order.lines(), now) } else { now };
    order.lines().iter().try_for_each(|line| sale.check_item_access(&line.sku, groups))?;
    let cart = sale.price_for_buyer(order, at)?;
    if let Some(product) = sale.limited_units(&cart).iter().find(|product| product.units > product.limit.into()) {
        return Err(product.refusal("one buyer", 0));
    }
    match sale.settings.limit_per_buyer.filter(|limit| cart.units() > (*limit).into()) {
        Some(limit) => Err(Code::LimitReached
            .because(format!("one buyer may have {limit} units"))
            .with("limit", limit)
            .with("used", 0)),
        None => Ok(()),
    }
}

impl Entries {
    /// A raffle takes wishes that its stock could serve, and a waiting list those that it cannot serve now.
    async fn check_stock(&self, sale: &Sale, order: &CartRequest, identity: Option<&BuyerId>) -> Result<()> {
        let (postgres, now) = (&self.0.stores.postgres, self.0.stores.clock.now());
        let cells = plan::cells_of(sale, order.lines(), now).unwrap_or_default();
        if sale.phase(now) == SaleState::Scheduled {
            let counts = counts::of_cells(postgres, &sale.id, cells.keys()).await?;
            let unsold = |cell| counts.get(cell).map_or(0, |counts| counts.unsold());
            return match cells.iter().find(|(cell, quantity)| unsold(*cell) < **quantity) {
                Some((cell, _)) => {
                    Err(Code::SoldOut.because(format!("the raffle has {} of `{cell}`", unsold(cell))).into())
                }
                None => Ok(()),
            };
        }
        let refusal = if sale.settings.waiting_list.is_some() {
            self.0.sales.get(&sale.id).await?.flush().await?;
            let mut on_sale = plan::on_sale(&mut postgres.acquire().await?, &sale.id, [&cells].into_iter()).await?;
            let shares = awaited::shares(postgres, &sale.id, cells.keys().cloned().collect(), now).await?;
            on_sale.extend(shares.into_iter().map(|(cell, share)| (cell, share.public)));
            if !plan::take(&mut on_sale, &cells) {
                return Ok(());
            }
            Code::StillOnSale.because("this is on sale, so it has no waiting list; join the line to buy it")
        } else {
            Entry::too_late()
        };
        // It may be a retry of an entry that was made a moment ago.
        let earlier = entry::latest_of(postgres, &sale.id, &Vec::from_iter(identity.map(BuyerId::as_str))).await?;
        let Some(earlier) = earlier.first() else { return Err(refusal.into()) };
        let hold = rows::at(
            &mut postgres.acquire().await?,
            &sale.id,
            &Vec::from_iter(earlier.reservation.map(|id| id.place())),
        )
        .await?;
        let is_waiting = matches!(earlier.status, EntryStatus::Waiting | EntryStatus::Chosen);
        if is_waiting || hold.iter().any(|row| row.status.is_live()) { Ok(()) } else { Err(refusal.into()) }
    }

    /// Refuses someone who has only an address, unless it can be confirmed and they pass the sale's checks for scripts.
    async fn check_stranger(&self, request: &Parts, sale: &Sale, contact: &Contact) -> Result<()> {
        let why = "send a buyer token or a code: this gateway sends no e-mail, so it cannot confirm an address";
        ensure_field(self.0.sends_mail, "contact", why)?;
        ensure_field(contact.email().is_some(), "contact.email", "an entry needs it, or a buyer token or a code")?;
        self.0.room.check_newcomer(request, sale).await?;
        let (caller, mut sent) = (self.0.room.caller(request, sale, None), self.0.confirmations.lock());
        if !sent.allows(&caller, self.0.stores.clock.now()) {
            let refusal = Code::RateLimited.because("too many addresses were entered from this network this hour");
            return Err(refusal.with("reason", "addresses").into());
        }
        sent.count(&caller);
        Ok(())
    }

    pub(super) async fn new_entry(&self, request: &Parts, sale: &Arc<Sale>, body: EntryRequest) -> Result<Entry> {
        let (room, now, EntryRequest { items, code, contact, lang }) = (&self.0.room, self.0.stores.clock.now(), body);
        check_open(sale, now)?;
        ensure_field(items.len() <= MAX_LINES, "items", format_args!("an entry may have at most {MAX_LINES} lines"))?;
        let is_tag =
            |tag: &String| tag.len() <= 35 && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        ensure_field(lang.iter().all(is_tag), "lang", "must be a language tag, such as \"de\"")?;
        let (order, contact) = (CartRequest::new(items.clone())?, contact.unwrap_or_default().checked(&[])?);

        // A code's use is taken only once nothing else can refuse the entry.
        let who = room.identify(request, sale, code.as_deref(), true).await?;
        check_wish(sale, &order, &who.membership.groups(), now)?;
        // Reading the stock is the costly part, so a stranger pays for it first.
        if who.known_buyer().is_none() {
            self.check_stranger(request, sale, &contact).await?;
        }
        self.check_stock(sale, &order, who.known_buyer()).await?;
        let who = match (who.known_buyer(), &code) {
            (Some(_), Some(code)) => room.identify(request, sale, Some(code), false).await?,
            _ => who,
        };
        let (id, mailbox, known) = (Uuid::new_v4(), contact.email().map(Contact::mailbox), who.known_buyer());
        let by_address = || entry::identity_by_address(mailbox.as_deref().unwrap_or_default());
        let groups = who.membership.groups();
        Ok(Entry {
            sale: sale.id.clone(),
            id: EntryId(id),
            number: 0,
            turn: None,
            priority: sale.has_priority(&groups),
            status: if known.is_some() { EntryStatus::Waiting } else { EntryStatus::Unconfirmed },
            identity: known.map_or_else(by_address, BuyerId::to_string),
            buyer: known.cloned().unwrap_or_else(|| BuyerId::named_guest("entry", id)),
            code: who.membership.code.as_ref().map(|code| code.hash),
            wish: entry::wish_of(&order, &groups),
            groups,
            items,
            contact,
            mailbox,
            language: lang,
            created_at: now,
            mails: 0,
            mailed_at: None,
            reservation: None,
        })
    }
}
