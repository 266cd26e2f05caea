//! The payments and orders exports, against the provider's own books.

use serde_json::json;

use super::{DECLINES, PAYS, Shop, UNPACED, outcome};
use crate::hotels::export::{export, sum};

#[tokio::test]
async fn the_export_shows_every_attempt_and_nets_to_what_the_provider_kept() {
    let shop = Shop::open_with(1, UNPACED, 5, json!({ "collect": ["street"] })).await;
    let hold = shop.shoe().await;
    let contact = json!({ "name": "=cmd|x", "street": "Rua 1", "note": "Ring twice" });
    for (key, card, status) in [("one", DECLINES, 402), ("two", PAYS, 200)] {
        outcome(&shop, &hold, key, json!({ "payment_method": card, "contact": contact })).await.expect(status);
    }
    shop.settle().await;
    shop.refund(&hold, json!({ "restock": false, "amount": "2.50" })).await.expect(200);
    shop.shoe().await;
    shop.settle().await;

    let payments = export(&shop, "drop", "payments").await;
    let shown: Vec<_> = payments.iter().map(|row| ["kind", "status", "net"].map(|name| row[name].as_str())).collect();
    let expected =
        [["payment", "declined", "0.00"], ["payment", "succeeded", "10.00"], ["refund", "succeeded", "-2.50"]];
    assert_eq!(shown, expected);
    let refunded: i64 = shop.provider.books(|books| books.refunds.iter().map(|refund| refund.amount).sum());
    let captured = shop.intents(&hold).into_iter().find(|intent| intent.status == "succeeded").unwrap();
    assert_eq!((sum(&payments, "net"), &payments[1]["provider_reference"]), (captured.amount - refunded, &captured.id));

    let orders = export(&shop, "drop", "orders").await;
    let contact = ["contact_name", "contact_street", "contact_other"].map(|name| orders[0][name].as_str());
    assert_eq!((orders.len(), contact), (1, ["'=cmd|x", "Rua 1", r#"{"note":"Ring twice"}"#]));
    shop.finish().await;
}
