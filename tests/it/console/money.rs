//! Refunds, amendments and the comparison with Stripe, in Chromium.

use rushgate::sandbox::stripe::StripeStandIn;
use serde_json::json;

use super::{
    Operator, Role, add_account,
    browser::{fill, press, sign_in_as_ada, visit},
    field,
};
use crate::{
    harness::{Browser, Rig, eventually},
    payments::stalls::{locking, waiting},
};

#[tokio::test]
async fn support_refunds_a_unit_amends_an_order_compares_with_stripe_and_refunds_the_rest() {
    let (mut rig, browser) = tokio::join!(Rig::with().gateways(0).start(), Browser::start());
    let provider = StripeStandIn::start(rig.clock.clone()).await.unwrap();
    rig.add_gateway(&provider.settings()).await;
    let fees = json!([{ "name": "Booking fee", "per": "order", "amount": "2", "tax_rate": "19" }]);
    rig.open_sale("drop", 9, json!({ "payment": "stripe", "fees": fees })).await;
    let (buyer, id) = rig.hold("drop", "shoe", 3).await;
    let checkout = rig.post(&format!("/v1/sales/drop/reservations/{id}/checkout")).bearer(&buyer.ticket).key("key");
    checkout.json(json!({ "payment_method": "pm_card_visa" })).await.expect(200);
    add_account(&rig, "ada", Role::Admin).await;
    browser.resize(1360, 1100).await;
    visit(&browser, &rig, &format!("/sales/drop/reservations/{id}")).await;
    sign_in_as_ada(&browser).await;

    let type_in = async |form: &str, name: &str, text: &str| {
        browser.value(&format!("document.querySelector('#{form} [name=\"{name}\"]').value = '{text}'")).await;
    };
    type_in("refund", "items[0].quantity", "1").await;
    browser.click("#refund [name=restock]").await;
    press(&browser, "Refund", "10.00 EUR is on its way to the buyer's card").await;
    browser.sees("1 taken back, 1 on sale again").await;
    browser.click("#amend summary").await;
    type_in("amend", "items[1].sku", "boot").await;
    press(&browser, "Change the order", "Enter a quantity").await;
    type_in("amend", "items[1].quantity", "1").await;
    press(&browser, "Change the order", "This sale has no item").await;
    browser.screenshot("console-amend").await;
    type_in("amend", "items[1].sku", "shoe").await;
    press(&browser, "Change the order", "waits for a payment of 10.00 EUR").await;
    browser.screenshot("console-order").await;
    browser.click("#amendment a").await;
    fill(&browser, &[("payment_reference", "cash")]).await;
    press(&browser, "Confirm the change", "The order is changed").await;
    assert_eq!(rig.counts("drop", "shoe").await, [0, 3, 6]);

    provider.books(|books| books.refund_in_dashboard(&books.intents[0].id.clone(), 400));
    visit(&browser, &rig, "/sales/drop/wrap-up").await;
    press(&browser, "Compare now", "The ledger and Stripe agreed").await;
    browser.sees("4.00 EUR was refunded in Stripe").await;
    press(
        &browser,
        "See what it refunds",
        "Orders: 1. In all: 28.00 EUR. Of that, 10.00 EUR was not paid by card here",
    )
    .await;
    browser.screenshot("console-wrap-up").await;
    assert_eq!(rig.number("SELECT count(*) FROM bulk_refunds").await, 0);
    press(&browser, "Refund them now", "Finished: 1 of 1 orders").await;
    eventually("Stripe keeps nothing", async || provider.books(|books| books.balance()) == 0).await;
    browser.finish().await;
    rig.finish().await;
}

#[tokio::test]
async fn the_console_claims_no_refund_that_it_did_not_make_and_warns_of_a_shared_reference() {
    let rig = Rig::start().await;
    rig.open_sale("drop", 9, json!({})).await;
    let (ada, ids) =
        (Operator::admin(&rig).await, [rig.hold("drop", "shoe", 1).await.1, rig.hold("drop", "shoe", 1).await.1]);
    let path = format!("/sales/drop/reservations/{}", ids[0]);
    rig.confirm("drop", &ids[0], "invoice-7").await.expect(200);
    assert!(!ada.page(&path).await.contains("same payment reference"));
    let other = rig.confirm("drop", &ids[1], "invoice-7").await.expect(200)["reference"].take();
    assert!(ada.page(&path).await.contains(other.as_str().unwrap()));

    let refund = format!("{path}/refund");
    ada.send(&refund, &[("key", "one"), ("amount", "10,00")]).await;
    assert!(
        ada.post(&refund, &[("key", "two")]).await.refused(409, "already_refunded")["detail"]
            .to_string()
            .contains("othing is left")
    );
    assert!(ada.page(&path).await.contains("Refund that you pay directly"));
    assert!(ada.page("/sales/drop").await.contains("before refunds"));
    rig.finish().await;
}

#[tokio::test]
async fn a_refund_form_that_was_opened_before_another_refund_asks_first() {
    let rig = Rig::start().await;
    rig.open_sale("drop", 9, json!({})).await;
    let (ada, id) = (Operator::admin(&rig).await, rig.hold("drop", "shoe", 1).await.1);
    rig.confirm("drop", &id, "paid").await.expect(200);
    let path = format!("/sales/drop/reservations/{id}");
    let (first, second) = (ada.page(&path).await, ada.page(&path).await);
    let refund = |path: &str, page: &str, version: Option<&str>| {
        let form = page.split_once("id=\"refund\"").unwrap().1.split_once("</form>").unwrap().0;
        let shown = form.contains("name=\"version\"").then(|| field(form, "version"));
        let fields = [("key", field(form, "key")), ("version", version.or(shown).unwrap_or_default()), ("amount", "4")];
        ada.post(&format!("{path}/refund"), &fields)
    };
    for _ in 0..2 {
        assert_eq!(refund(&path, &first, None).await.status, 204);
    }
    let asked = refund(&path, &second, None).await.refused(412, "edit_conflict");
    assert!(asked["detail"].to_string().contains("4.00 EUR"), "{asked}");
    assert_eq!(rig.number("SELECT count(*) FROM refunds").await, 1);
    assert_eq!(refund(&path, &second, asked["resend"]["fields"]["version"].as_str()).await.status, 204);
    assert_eq!(rig.number("SELECT count(*) FROM refunds").await, 2);

    // Two that are sent at the same moment.
    let id = rig.hold("drop", "shoe", 2).await.1;
    rig.confirm("drop", &id, "paid too").await.expect(200);
    let path = format!("/sales/drop/reservations/{id}");
    let (first, second) = (ada.page(&path).await, ada.page(&path).await);
    let lock = locking(&rig, "SELECT FROM sales WHERE id = 'drop' FOR NO KEY UPDATE").await;
    let unlock = async {
        eventually("both wait for the sale", async || waiting(&rig, "%FOR NO KEY UPDATE%").await.len() == 2).await;
        lock.rollback().await.unwrap();
    };
    let (first, second, ()) = tokio::join!(refund(&path, &first, None), refund(&path, &second, None), unlock);
    assert_eq!((first.status.min(second.status), first.status.max(second.status)), (204, 412));
    assert_eq!(rig.number("SELECT count(*) FROM refunds").await, 3);
    rig.finish().await;
}
