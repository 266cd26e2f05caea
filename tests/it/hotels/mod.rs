//! Hotels, import and export, through the API and the commands.

mod availability;
mod desk;
pub mod export;
mod import;
mod opensearch;
mod oversold;
mod page;
mod search;
mod stays;

use jiff::{ToSpan, civil::Date};
use serde_json::{Value, json};

use crate::harness::{Api, Reply, Rig};

/// Night 0 is ten days away, so that no zone has it in the past.
fn night(rig: &Rig, number: i64) -> Date {
    rig.first_day + (10 + number).days()
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    base
}

/// A range of nights, with the members of `more`.
fn nights(rig: &Rig, from: i64, until: i64, more: Value) -> Value {
    merged(json!({ "from": night(rig, from), "until": night(rig, until) }), more)
}

/// A hotel with `rooms` doubles at 90.00 on nights 0 to 9. The members of `more` are added to it.
async fn open_hotel(rig: &Rig, sale: &str, rooms: u32, more: Value) {
    let double =
        json!({ "sku": "double", "price": "90.00", "nights": [nights(rig, 0, 10, json!({ "stock": rooms }))] });
    let document = json!({ "currency": "EUR", "timezone": "Europe/Lisbon", "items": [double] });
    rig.put_sale(sale, merged(document, more)).await.expect(201);
}

async fn edit_doubles(rig: &Rig, sale: &str, from: i64, until: i64, edit: Value) -> Reply {
    rig.put_sale(sale, json!({ "items": [{ "sku": "double", "nights": [nights(rig, from, until, edit)] }] })).await
}

fn stay(rig: &Rig, from: i64, until: i64, rooms: u32) -> Value {
    json!({ "sku": "double", "quantity": rooms, "check_in": night(rig, from), "check_out": night(rig, until) })
}

/// A new buyer asks for doubles.
async fn book(rig: &Rig, sale: &str, from: i64, until: i64, rooms: u32) -> Reply {
    rig.reserve_cart(&rig.admit(sale), "first", json!([stay(rig, from, until, rooms)])).await
}

async fn ask(api: &Api, sale: &str, check_in: Date, check_out: Date) -> Reply {
    api.get(&format!("/v1/sales/{sale}/availability?check_in={check_in}&check_out={check_out}")).await
}

/// The doubles that are free on each night from 0 up to `until`, by the staff's calendar.
async fn free_by_night(rig: &Rig, sale: &str, until: i64) -> Vec<i64> {
    let path = format!("/v1/admin/sales/{sale}/calendar?from={}&until={}", night(rig, 0), night(rig, until));
    let calendar = rig.get(&path).admin().await.expect(200);
    calendar["items"][0]["nights"]
        .as_object()
        .unwrap()
        .values()
        .map(|night| night["available"].as_i64().unwrap())
        .collect()
}
