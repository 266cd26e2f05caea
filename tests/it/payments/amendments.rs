//! Changing an order's items, quantities and dates.

use futures_util::future::join_all;
use jiff::ToSpan;
use rushgate::sandbox::stripe::{InjectedFault, Operation};
use serde_json::{Value, json};

use super::{CHALLENGES, DECLINES, PAYS, Shop, UNPACED, members, units};

async fn sizes(gateways: usize) -> Shop {
    let item = |sku, price, stock| json!({ "sku": sku, "price": price, "stock": stock });
    let items = [item("s", "10.00", 9), item("m", "10.00", 1), item("xl", "15.00", 2)];
    Shop::open_with(gateways, UNPACED, 0, json!({ "items": items })).await
}

#[tokio::test]
async fn the_same_or_a_lower_total_takes_effect_at_once_under_the_old_reference() {
    let shop = sizes(2).await;
    let hold = shop.order_of(units("s", 3), PAYS).await;
    let reference = shop.statement(&hold).await["reference"].take();
    shop.put_sale("drop", json!({ "items": [{ "sku": "s", "price": "99.00" }] })).await.expect(200);
    assert_eq!(shop.amend(&hold, "no", units("m", 2)).await.refused(409, "sold_out")["sku"], "m");
    assert_eq!(shop.counts("drop", "s").await, [0, 3, 6]);

    let (path, cart) =
        (Shop::admin_path(&hold, "/amend"), json!([{ "sku": "s", "quantity": 1 }, { "sku": "m", "quantity": 1 }]));
    let send = |i| shop.on(i).post(&path).admin().key("one").json(json!({ "items": cart })).into_future();
    for reply in join_all((0..6).map(send)).await {
        let order = reply.expect(200);
        assert_eq!(members(&order, ["status", "total", "paid", "refunded"]), ["confirmed", "20.00", "30.00", "10.00"]);
        assert_eq!(order["reference"], reference);
    }
    shop.amend(&hold, "one", units("s", 1)).await.refused(422, "idempotency_key_reused");
    assert_eq!([shop.counts("drop", "s").await, shop.counts("drop", "m").await], [[0, 1, 8], [0, 1, 0]]);
    assert_eq!(shop.events(&hold).await, ["confirmed", "amended", "refunded"]);
    shop.settle().await;
    assert_eq!((shop.exported("net").await, shop.provider.books(|books| books.balance())), (2000, 2000));
    assert_eq!(shop.refund(&hold, json!({ "restock": true })).await.expect(200)["refunded"], "30.00");
    shop.amend(&hold, "late", units("s", 1)).await.refused(422, "invalid_request");
    shop.finish().await;
}

#[tokio::test]
async fn a_higher_total_takes_effect_only_once_the_difference_is_captured() {
    let shop = sizes(1).await;
    let hold = shop.order_of(units("s", 2), PAYS).await;
    let waiting = shop.amend(&hold, "up", units("xl", 2)).await.expect(202);
    assert_eq!([&waiting["total"], &waiting["amendment"]["total"]], ["20.00", "10.00"]);
    assert_eq!(shop.amend(&hold, "up", units("xl", 2)).await.expect(202)["amendment"], waiting["amendment"]);
    let change = shop.linked(&waiting["amendment"]);
    let order_url = shop.statement(&hold).await["order_url"].as_str().unwrap().to_owned();
    let pay_url = waiting["amendment"]["pay_url"].as_str().unwrap();
    let in_german = |url: &str| shop.get(&format!("{}&lang=de", url.replace(&shop.base, "")));
    let page = in_german(&order_url).await.text;
    assert!(page.split_once(pay_url).unwrap().1.split('"').next().unwrap().ends_with("lang=de"), "{page}");
    shop.pay(&change, "1", DECLINES).await.expect(402);
    let capture = shop.stall(Operation::Capture, InjectedFault::StallsBefore);
    shop.pay(&change, "2", PAYS).await.expect(200);
    capture.reached().await;
    assert_eq!((shop.counts("drop", "s").await, &shop.statement(&hold).await["total"]), ([0, 2, 7], &json!("20.00")));
    shop.refund(&hold, json!({ "restock": true })).await.refused(409, "request_in_progress");
    capture.open();
    shop.settle().await;

    assert_eq!(in_german(pay_url).await.header("location"), format!("{order_url}&lang=de"));
    let order = shop.amend(&hold, "up", units("xl", 2)).await.expect(200);
    assert_eq!(members(&order, ["total", "paid", "refunded"]), ["30.00", "30.00", "0.00"]);
    assert_eq!([shop.counts("drop", "s").await, shop.counts("drop", "xl").await], [[0, 0, 9], [0, 2, 0]]);
    assert_eq!(
        (shop.events(&hold).await, shop.events(&change).await.len()),
        (vec!["confirmed".into(), "amended".into()], 0)
    );
    let numbers = shop.get("/v1/admin/sales/drop/finality").admin().await.expect(200);
    assert_eq!(
        (&numbers["orders"], &numbers["takings"], shop.exported("net").await),
        (&json!(1), &json!("30.00"), 3000)
    );

    // One refund comes out of both payments.
    for _ in 0..2 {
        let order = shop.refund(&hold, json!({ "restock": false, "amount": "25.00" })).key("k").await.expect(200);
        assert_eq!(
            [&order["refunds"][0]["amount"], &order["refunds"][1]["amount"], &order["refunded"]],
            ["10.00", "15.00", "25.00"]
        );
    }
    shop.finish().await;
}

#[tokio::test]
async fn a_refund_in_the_dashboard_does_not_end_an_order_whose_amendment_is_being_captured() {
    let shop = sizes(1).await;
    let hold = shop.order_of(units("s", 2), PAYS).await;
    let charge = shop.charge(&hold);
    let change = shop.linked(&shop.amend(&hold, "up", units("xl", 2)).await.expect(202)["amendment"]);
    let capture = shop.stall(Operation::Capture, InjectedFault::StallsBefore);
    shop.pay(&change, "1", PAYS).await.expect(200);
    capture.reached().await;
    assert!(shop.provider.books(|books| books.refund_in_dashboard(&charge, 2000)));
    // This asks Stripe first, and so finds that refund.
    shop.refund(&hold, json!({ "restock": true })).await.refused(409, "request_in_progress");
    capture.open();
    shop.settle().await;
    shop.hear().await;
    let order = shop.statement(&hold).await;
    assert_eq!(members(&order, ["status", "paid", "refunded"]), ["confirmed", "30.00", "20.00"]);
    shop.finish().await;
}

#[tokio::test]
async fn an_amendment_that_is_not_paid_for_leaves_the_order_and_its_stock_as_they_were() {
    let shop = sizes(1).await;
    for ends in ["expiry", "a failed capture", "another amendment", "a refund"] {
        let hold = shop.order_of(units("s", 2), PAYS).await;
        let change = shop.linked(&shop.amend(&hold, "up", units("xl", 2)).await.expect(202)["amendment"]);
        if ends == "a failed capture" {
            shop.plan(Operation::Capture, InjectedFault::Refused);
            shop.pay(&change, "key", PAYS).await;
        } else {
            shop.pay(&change, "key", CHALLENGES).await.expect(202);
            shop.idle().await;
            assert!(shop.authenticate(&change, true));
        }
        match ends {
            "expiry" => {
                shop.provider.faults().down = true;
                shop.expire(&change).await;
                shop.provider.faults().down = false;
            }
            "another amendment" => drop(shop.amend(&hold, "down", units("s", 1)).await.expect(200)),
            "a refund" => {
                drop(shop.refund(&hold, json!({ "restock": true, "items": units("s", 1) })).await.expect(200))
            }
            _ => {}
        }
        shop.settle().await;
        assert_eq!((shop.statuses(&change), shop.counts("drop", "xl").await), (vec!["canceled"], [0, 0, 2]), "{ends}");
        assert_eq!(shop.statement(&hold).await["items"][0]["sku"], "s", "{ends}");
        shop.confirm("drop", &change.1, "cash").await.refused(409, "hold_ended");
        shop.amend(&hold, "up", units("xl", 2)).await.refused(409, "hold_ended");
    }
    shop.finish().await;
}

#[tokio::test]
async fn racing_amendments_get_the_last_unit_once_and_change_an_order_once() {
    let shop = sizes(2).await;
    let holds = join_all((0..5).map(|_| shop.order_of(units("s", 1), PAYS))).await;
    let send = |i: usize, hold, key: &str, items: Value| {
        shop.on(i)
            .post(&Shop::admin_path(hold, "/amend"))
            .admin()
            .key(key)
            .json(json!({ "items": items }))
            .into_future()
    };
    let replies = join_all(holds.iter().enumerate().map(|(i, hold)| send(i, hold, "key", units("m", 1)))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 1);
    assert_eq!([shop.counts("drop", "s").await, shop.counts("drop", "m").await], [[0, 4, 5], [0, 1, 0]]);

    // Both have read the order as it is now before either changes it.
    let hold = shop.order_of(units("s", 3), PAYS).await;
    let reads = [(); 2].map(|()| shop.stall(Operation::ListRefunds, InjectedFault::StallsBefore));
    let racing = [tokio::spawn(send(0, &hold, "a", units("s", 2))), tokio::spawn(send(1, &hold, "b", units("s", 1)))];
    join_all(reads.iter().map(|read| read.reached())).await;
    reads.iter().for_each(|read| read.open());
    let mut statuses = Vec::from_iter(join_all(racing).await.into_iter().map(|reply| reply.unwrap().status));
    statuses.sort_unstable();
    let order = shop.statement(&hold).await;
    assert_eq!((statuses, &order["net"]), (vec![200, 409], &order["total"]));
    shop.finish().await;
}

#[tokio::test]
async fn a_stay_moves_over_its_own_nights_and_the_shop_confirms_the_difference() {
    let shop = Shop::open(0).await;
    let today = shop.clock.now().to_zoned(jiff::tz::TimeZone::UTC).date();
    let day = |days: i64| today.checked_add(days.days()).unwrap();
    let stay = |from, until| json!([{ "sku": "room", "quantity": 1, "check_in": day(from), "check_out": day(until) }]);
    let nights = |from, until, more: Value| {
        let mut range = json!({ "from": day(from), "until": day(until), "stock": 1 });
        range.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        json!([{ "sku": "room", "price": "100.00", "nights": [range] }])
    };
    shop.open_sale("inn", 0, json!({ "timezone": "UTC", "items": nights(1, 9, json!({})) })).await;
    let buyer = shop.admit("inn");
    let id = shop.reserve_cart(&buyer, "first", stay(1, 4)).await.expect(201)["id"].as_str().unwrap().to_owned();
    shop.confirm("inn", &id, "paid").await.expect(200);
    let hold = (buyer, id);

    // The hotel has one room, and the nights that the guest keeps are closed to new bookings.
    shop.put_sale("inn", json!({ "items": nights(2, 4, json!({ "stop_sell": true })) })).await.expect(200);
    assert_eq!(shop.amend(&hold, "later", stay(2, 5)).await.expect(200)["items"][0]["check_in"], json!(day(2)));
    shop.reserve_cart(&shop.admit("inn"), "first", stay(1, 2)).await.expect(201);
    shop.reserve_cart(&shop.admit("inn"), "first", stay(4, 5)).await.refused(409, "sold_out");

    // A guest who has arrived stays longer.
    shop.advance(3 * 86_400);
    shop.amend(&hold, "past", stay(1, 5)).await.refused(422, "invalid_request");
    let change = shop.amend(&hold, "longer", stay(2, 7)).await.expect(202)["amendment"].take();
    assert_eq!((&change["total"], &change["items"][0]["check_in"]), (&json!("200.00"), &json!(day(5))));
    for _ in 0..2 {
        assert_eq!(shop.confirm("inn", change["id"].as_str().unwrap(), "desk").await.expect(200)["status"], "merged");
    }
    let paid = json!({ "items": stay(2, 8), "payment_reference": "desk-2" });
    let order = shop.post(&Shop::admin_path(&hold, "/amend")).admin().key("paid").json(paid).await.expect(200);
    assert_eq!((&order["total"], shop.counts("inn", "room").await[1]), (&json!("600.00"), 6));
    let payments = crate::hotels::export::export(&shop, "inn", "payments").await;
    let rows = Vec::from_iter(payments.iter().map(|row| [&*row["provider_reference"], &row["net"]]));
    assert_eq!(rows, [["paid", "300.00"], ["desk", "200.00"], ["desk-2", "100.00"]]);
    shop.finish().await;
}
