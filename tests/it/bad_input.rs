//! Bad input gets an error that names its cause, and changes nothing.

use serde_json::{Value, json};

use crate::harness::Rig;

#[tokio::test]
async fn a_bad_cart_is_refused_by_field_and_spends_nothing() {
    let rig = Rig::start().await;
    let items = json!([{"sku": "shoe", "price": "9999999999999.99", "stock": 5}]);
    rig.open_sale("drop", 0, json!({"items": items})).await;
    let buyer = rig.admit("drop");
    let shoes = |quantity: Value| json!([{"sku": "shoe", "quantity": quantity}]);
    for quantity in [json!(0), json!(-1), json!(1.5), json!(1_u64 << 53), json!("1"), Value::Null, json!(2)] {
        let refused = rig.reserve_cart(&buyer, "k", shoes(quantity)).await.refused(422, "invalid_request");
        assert_eq!(refused["field"], "items[0].quantity");
    }
    for (cart, field) in [
        (json!([]), "items"),
        (json!(vec![json!({"sku": "shoe", "quantity": 1}); 101]), "items"),
        (json!([{"sku": "boot", "quantity": 1}]), "items[0].sku"),
        (json!([{"sku": "sh\0e", "quantity": 1}]), "items[0].sku"),
        (json!([{"sku": "shoe"}]), "items[0].quantity"),
        (json!([{"sku": "shoe", "quantity": 1, "price": "0.01"}]), "items[0].price"),
    ] {
        assert_eq!(rig.reserve_cart(&buyer, "k", cart).await.refused(422, "invalid_request")["field"], field);
    }
    let post = || rig.post("/v1/sales/drop/reservations").bearer(&buyer.token);
    let broken = post().key("k").body("{\"items\": [").await;
    assert_eq!(broken.header("content-type"), "application/problem+json");
    broken.refused(400, "malformed_request");
    post().key("k").body("[".repeat(60_000)).await.refused(400, "malformed_request");
    post().key("k").body(" ".repeat(70_000)).await.refused(413, "too_large");
    post().json(json!({"items": shoes(json!(1))})).await.refused(400, "idempotency_key_missing");
    for key in ["k".repeat(256), "a\tb".to_owned()] {
        rig.reserve_cart(&buyer, &key, shoes(json!(1))).await.refused(422, "invalid_request");
    }

    assert_eq!(rig.counts("drop", "shoe").await, [0, 0, 5]);
    let id = rig.reserve(&buyer, "shoe", 1).await.expect(201)["id"].as_str().unwrap().to_owned();
    assert_eq!(rig.confirm("drop", &id, "a\0b").await.refused(422, "invalid_request")["field"], "payment_reference");
    rig.confirm("drop", "not-an-id", "paid").await.refused(404, "not_found");
    rig.finish().await;
}

#[tokio::test]
async fn a_bad_sale_is_refused_by_field_and_not_stored() {
    let rig = Rig::start().await;
    let item = |member: &str, value: Value| {
        let mut item = json!({"sku": "shoe", "price": "1.00", "stock": 1});
        item[member] = value;
        json!({"items": [item]})
    };
    for (edit, field) in [
        (item("price", json!("1.001")), "items[0].price"),
        (item("price", json!(1.5)), "items[0].price"),
        (item("stock", json!(-1)), "items[0].stock"),
        (item("stock", json!(1_u64 << 53)), "items[0].stock"),
        (item("name", json!("a\0b")), "items[0].name"),
        (item("stok", json!(1)), "items[0].stok"),
        (json!({"opens_at": "2027-03-01T10:00:00"}), "opens_at"),
        (json!({"opens_at": "2027-03-28T02:30:00", "timezone": "Europe/Berlin"}), "opens_at"),
        (json!({"currency": "EURO"}), "currency"),
        (json!({"hold_secnds": 5}), "hold_secnds"),
        (json!({"hold_seconds": 0}), "hold_seconds"),
        (json!({"admission": {"rate": 1_000_001}}), "admission.rate"),
        (json!({"return_url": "https://elsewhere.example/pay"}), "return_url"),
    ] {
        let mut document = json!({"currency": "EUR", "items": [{"sku": "shoe", "price": "1.00", "stock": 1}]});
        document.as_object_mut().unwrap().extend(edit.as_object().unwrap().clone());
        assert_eq!(rig.put_sale("drop", document).await.refused(422, "invalid_request")["field"], field);
    }
    assert_eq!(rig.put_sale("a%20b", json!({})).await.refused(422, "invalid_request")["field"], "sale");
    rig.patch("/v1/admin/sales/drop/admission").admin().json(json!({"paused": true})).await.refused(404, "not_found");
    assert_eq!(rig.number("SELECT count(*) FROM sales").await, 0);
    rig.finish().await;
}

#[tokio::test]
async fn serve_refuses_a_misspelt_setting_and_a_short_secret() {
    let rig = Rig::start().await;
    for (variable, named) in [("RUSHGATE_HOLDS__ACKNOWLEGE", "acknowlege"), ("RUSHGATE_TOKEN_SECRET", "32 bytes")] {
        let output = rig.command(&["serve"]).env(variable, "redis").output().await.unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(named), "{output:?}");
    }
    rig.finish().await;
}
