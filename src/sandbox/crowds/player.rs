//! Plays a scenario in steps of the moved clock. Everyone polls or reads the line's state when told to, and acts on it.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::{
    follower::{Follower, LineState},
    outcome::{LONGEST_MS, Outcome, Visit},
    people::{Kind, Person, Scenario},
};
use crate::domain::Clock;

const STEP_MS: i64 = 250;
const CALLS_AT_ONCE: usize = 64;
/// While all that buyers want is held and nobody is about to pay, the clock skips to this long before the next hold ends.
const WAKE_BEFORE_MS: i64 = 4000;
/// Someone who is admitted and cannot buy, or will not, looks at the page this often.
const LOOK_AGAIN_MS: i64 = 3000;
/// The default rate. It is fixed, because the controller measures latency on the real clock.
const RATE: u32 = 200;
const EXPIRY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Player {
    client: Client,
    base: String,
    admin_key: String,
    clock: Clock,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Next {
    #[default]
    Poll,
    Reserve(String),
    Pay(String),
    /// Their unpaid hold ends then.
    Lapse,
    Nothing,
}

struct Actor<'a> {
    person: &'a Person,
    ticket: Option<String>,
    follower: Option<Follower>,
    next: Next,
    due_at: i64,
    /// Whether their last poll said that nothing which they could buy is on sale.
    is_stalled: bool,
    was_refused: bool,
    visit: Visit,
}

struct Play<'a> {
    player: &'a Player,
    sale: &'a str,
    opens_at: Timestamp,
    now: i64,
}

impl Player {
    /// `base` is such as `http://127.0.0.1:8080`. It stops the gateway's `clock`.
    pub fn new(base: &str, admin_key: &str, clock: &Clock) -> anyhow::Result<Self> {
        crate::platform::install_tls();
        clock.stop();
        let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Self { client, base: base.to_owned(), admin_key: admin_key.to_owned(), clock: clock.clone() })
    }

    /// Creates the sale, and plays until nobody who would buy is left.
    pub async fn play(&self, sale: &str, scenario: &Scenario) -> anyhow::Result<Outcome> {
        let now = scenario.people.iter().map(|person| person.arrives_at).min().unwrap_or(0).min(0);
        let mut play = Play { player: self, sale, opens_at: self.clock.now() - SignedDuration::from_millis(now), now };
        play.create(&scenario.stock).await?;
        let mut actors: Vec<Actor> = scenario.people.iter().map(Actor::new).collect();
        let is_shopping = |actor: &Actor| actor.person.kind == Kind::Buyer && actor.next != Next::Nothing;
        let mut on_sale_ms = 0;
        while play.now < LONGEST_MS && actors.iter().any(is_shopping) {
            play.await_expiry(&actors).await?;
            let due = actors.iter_mut().filter(|actor| actor.next != Next::Nothing && actor.due_at <= play.now);
            stream::iter(due).map(|actor| play.act(actor)).buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await?;
            let on_sale = units_on_sale(&actors, &scenario.stock);
            let step = quiet_for(&actors, &on_sale, play.now).unwrap_or(0).max(STEP_MS);
            let could_buy = |actor: &Actor| {
                let is_waiting = is_shopping(actor) && actor.ticket.is_some() && actor.visit.held_at.is_none();
                is_waiting && on_sale[actor.person.item] > 0
            };
            on_sale_ms += if play.now >= 0 && actors.iter().any(could_buy) { step } else { 0 };
            self.clock.advance(SignedDuration::from_millis(step));
            play.now += step;
            // Everyone has been silent during a skip. Scripts return last, or the line would take them to be alone.
            for script in actors.iter_mut().filter(|actor| step > STEP_MS && actor.person.kind == Kind::Script) {
                script.due_at = script.due_at.max(play.now + STEP_MS);
            }
        }
        Ok(Outcome::new(scenario, actors.into_iter().map(|actor| actor.visit).collect(), on_sale_ms))
    }
}

fn units_on_sale(actors: &[Actor], stock: &[u32]) -> Vec<u32> {
    let mut on_sale = stock.to_vec();
    let has_units = |actor: &&Actor| matches!(actor.next, Next::Pay(_) | Next::Lapse) || actor.visit.paid_at.is_some();
    for Actor { person, .. } in actors.iter().filter(has_units) {
        // A hold may expire, and its units be taken again, a step before its owner is done.
        on_sale[person.item] = on_sale[person.item].saturating_sub(person.quantity);
    }
    on_sale
}

/// How long no buyer can get anywhere for, because all know that what they want is in holds that will not be paid for.
fn quiet_for(actors: &[Actor], on_sale: &[u32], now: i64) -> Option<i64> {
    let waits = |actor: &Actor| match actor.next {
        Next::Poll | Next::Reserve(_) if actor.person.kind == Kind::Buyer => {
            (actor.is_stalled || actor.was_refused) && on_sale[actor.person.item] == 0
        }
        Next::Pay(_) => false,
        _ => true,
    };
    let next_end = actors.iter().filter(|actor| actor.next == Next::Lapse).map(|actor| actor.due_at).min()?;
    actors.iter().all(waits).then_some(next_end - WAKE_BEFORE_MS - now)
}

impl<'a> Actor<'a> {
    fn new(person: &'a Person) -> Self {
        let (due_at, visit) = (person.arrives_at, Visit::default());
        Self {
            person,
            ticket: None,
            follower: None,
            next: Next::Poll,
            due_at,
            is_stalled: false,
            was_refused: false,
            visit,
        }
    }
}

impl Play<'_> {
    fn url(&self, api: &str, path: &str) -> String {
        format!("{}/v1/{api}/{}{path}", self.player.base, self.sale)
    }

    async fn admin(&self, request: RequestBuilder) -> anyhow::Result<Value> {
        let answer = read(request.bearer_auth(&self.player.admin_key)).await?;
        ensure!(answer["code"].is_null(), "the shop's call was refused: {answer}");
        Ok(answer)
    }

    async fn create(&self, stock: &[u32]) -> anyhow::Result<()> {
        let item = |(item, units)| json!({ "sku": format!("size-{item}"), "price": "10.00", "stock": units });
        let sale = json!({
            "currency": "EUR",
            "opens_at": (self.now < 0).then_some(self.opens_at),
            "admission": { "min_rate": RATE, "max_rate": RATE },
            "items": stock.iter().enumerate().map(item).collect::<Vec<_>>(),
        });
        self.admin(self.player.client.put(self.url("admin/sales", "")).json(&sale)).await.map(drop)
    }

    /// Expiry runs on the real clock, so the moved one stands still until the holds that are due have ended.
    async fn await_expiry(&self, actors: &[Actor<'_>]) -> anyhow::Result<()> {
        let is_due = |actor: &Actor| actor.next == Next::Lapse && actor.due_at <= self.now;
        let holding = actors.iter().filter(|actor| matches!(actor.next, Next::Pay(_) | Next::Lapse) && !is_due(actor));
        let (still_held, began) = (holding.map(|actor| u64::from(actor.person.quantity)).sum::<u64>(), Instant::now());
        // The first reading that shows it may have passed Redis before the stock came back.
        let mut readings_needed = if actors.iter().any(is_due) { 2 } else { 0 };
        while readings_needed > 0 {
            let sale = self.admin(self.player.client.get(self.url("admin/sales", ""))).await?;
            let held: u64 = sale["items"].as_array().into_iter().flatten().filter_map(|it| it["held"].as_u64()).sum();
            if held <= still_held {
                readings_needed -= 1;
            } else {
                ensure!(began.elapsed() < EXPIRY_TIMEOUT, "holds that are due do not expire");
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(())
    }

    async fn act(&self, actor: &mut Actor<'_>) -> anyhow::Result<()> {
        (actor.next, actor.due_at) = match std::mem::take(&mut actor.next) {
            Next::Poll => self.poll(actor).await?,
            Next::Reserve(token) => self.reserve(actor, &token).await?,
            Next::Pay(id) => {
                let confirm = self.player.client.post(self.url("admin/sales", &format!("/reservations/{id}/confirm")));
                self.admin(confirm.json(&json!({ "payment_reference": id }))).await?;
                actor.visit.paid_at = Some(self.now);
                (Next::Nothing, 0)
            }
            Next::Lapse | Next::Nothing => (Next::Nothing, 0),
        };
        Ok(())
    }

    async fn poll(&self, actor: &mut Actor<'_>) -> anyhow::Result<(Next, i64)> {
        let (person, visit, client) = (actor.person, &mut actor.visit, &self.player.client);
        if let Some(follower) = &mut actor.follower {
            let line: LineState = serde_json::from_value(read(client.get(self.url("sales", "/line"))).await?)?;
            if let Some(wait) = follower.read(&line, self.player.clock.now()).filter(|_| line.state != "sold_out") {
                (visit.rank, actor.is_stalled) = (follower.rank, line.state == "all_held");
                return Ok((Next::Poll, self.now + wait));
            }
        }
        let want = if person.names_it { format!("?want=size-{}", person.item) } else { String::new() };
        let url = self.url("sales", &format!("/queue{want}"));
        let request = match &actor.ticket {
            Some(ticket) => client.get(url).bearer_auth(ticket),
            None => client.post(url).header("x-forwarded-for", person.address.to_string()),
        };
        let place = read(request).await?;
        let text = |name: &str| place[name].as_str().unwrap_or_default();
        actor.ticket.get_or_insert_with(|| text("ticket").to_owned());
        (visit.rank, actor.follower) = (place["rank"].as_i64(), Follower::of(&place));
        let states = [text("sale_state"), text("want_state")];
        actor.is_stalled = states.contains(&"all_held");
        Ok(match text("status") {
            _ if states.contains(&"sold_out") => (Next::Nothing, 0),
            "expired" => (Next::Nothing, 0),
            "admitted" => {
                visit.admitted_at.get_or_insert(self.now);
                visit.latest_turn_at.get_or_insert(self.now);
                match person.kind {
                    _ if actor.is_stalled => (Next::Poll, self.now + LOOK_AGAIN_MS),
                    Kind::Idle => (Next::Poll, self.now + LOOK_AGAIN_MS),
                    _ => (Next::Reserve(text("admission_token").to_owned()), self.now + person.choosing_ms),
                }
            }
            "waiting" => {
                visit.latest_turn_at = None;
                if visit.admitted_at.is_none() {
                    visit.estimates.extend(place["eta_seconds"].as_i64().map(|seconds| (self.now, seconds * 1000)));
                }
                visit.was_unlikely |= place["unlikely"] == true;
                visit.was_held_back |= place["held_back"] == true;
                let poll_after_ms = place["poll_after_ms"].as_i64().context("a place without poll_after_ms")?;
                (Next::Poll, (self.now + poll_after_ms).max(person.silent_until))
            }
            _ => bail!("an unexpected place: {place}"),
        })
    }

    async fn reserve(&self, actor: &mut Actor<'_>, token: &str) -> anyhow::Result<(Next, i64)> {
        let (person, visit) = (actor.person, &mut actor.visit);
        let order = json!({ "items": [{ "sku": format!("size-{}", person.item), "quantity": person.quantity }] });
        let request = self.player.client.post(self.url("sales", "/reservations")).bearer_auth(token);
        let hold = read(request.header("idempotency-key", "first").json(&order)).await?;
        let Some(id) = hold["id"].as_str() else {
            actor.was_refused = true;
            return match hold["code"].as_str() {
                Some("sold_out") => Ok((Next::Nothing, 0)),
                Some("all_held" | "token_expired" | "token_spent") => Ok((Next::Poll, self.now + LOOK_AGAIN_MS)),
                _ => bail!("an unexpected refusal: {hold}"),
            };
        };
        visit.held_at = Some(self.now);
        let ends: Timestamp = hold["expires_at"].as_str().unwrap_or_default().parse()?;
        Ok(match person.kind {
            Kind::Buyer => (Next::Pay(id.to_owned()), self.now + person.paying_ms),
            // Deadlines are rounded up to a quarter of a second.
            _ => (Next::Lapse, ends.duration_since(self.opens_at).as_millis() as i64 + STEP_MS),
        })
    }
}

/// Repeats a call that met a busy gateway.
async fn read(request: RequestBuilder) -> anyhow::Result<Value> {
    for _ in 0..20 {
        let response = request.try_clone().context("a body cannot be sent twice")?.send().await?;
        if response.status() != 503 {
            return Ok(response.json().await?);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("the gateway stays unavailable")
}
