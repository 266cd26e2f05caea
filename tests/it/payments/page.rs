//! Paying on the buyer's page, and the order page, in Chromium.

use fantoccini::Locator;
use serde_json::json;

use super::{Shop, UNPACED};
use crate::harness::Browser;

async fn pay_with(browser: &Browser, card: usize) {
    browser.click(&format!("#test-card option:nth-child({card})")).await;
    browser.click("#pay:enabled").await;
}

#[tokio::test]
async fn a_venue_sells_from_the_page_alone_and_gets_a_list_of_who_bought() {
    let sale = json!({
        "name": "Friday at the Boathouse", "collect": ["name", "email"], "timezone": "Europe/Amsterdam",
        "items": [{ "sku": "shoe", "name": "Standing <b>", "price": "28.50", "stock": 30 }],
    });
    let (shop, browser) = tokio::join!(Shop::open_with(1, UNPACED, 0, sale), Browser::start());
    browser.goto(&format!("{}/sales/drop", shop.base)).await.unwrap();
    browser.sees("It is your turn").await;
    browser.click("#reserve:enabled").await;
    browser.sees("Pay €28.50").await;
    for (field, text) in [("#contact-name", "Zoë <i>O'Neil"), ("#contact-email", "zoe@example.com")] {
        browser.find(Locator::Css(field)).await.unwrap().send_keys(text).await.unwrap();
    }
    pay_with(&browser, 2).await;
    browser.sees("The payment was declined. Nothing was charged. You can try another card.").await;
    browser.screenshot("declined").await;

    // A refresh in the middle of the bank's check resumes the same payment.
    pay_with(&browser, 3).await;
    browser.sees("3-D Secure check").await;
    browser.refresh().await.unwrap();
    browser.sees("3-D Secure check").await;
    browser.screenshot("challenge").await;
    browser.click("#test-challenge [value=pass]").await;
    browser.sees("Your order is confirmed").await;
    browser.sees("Open your receipt").await;
    browser.screenshot("confirmed").await;
    assert_eq!(shop.provider.books(|books| books.intents.len()), 2);

    let order = shop.get("/v1/admin/sales/drop/reservations").admin().await.expect(200)["reservations"][0].take();
    let (url, reference) = (order["order_url"].as_str().unwrap(), order["reference"].as_str().unwrap());
    assert_eq!(browser.value("document.getElementById('receipt').href").await, url);
    browser.delete_all_cookies().await.unwrap();
    browser.goto(url).await.unwrap();
    browser.sees(&format!("Reference {reference}")).await;
    browser.sees("1 × Standing <b> 28.50 EUR Total 28.50 EUR").await;
    browser.sees("Zoë <i>O'Neil").await;
    browser.screenshot("order").await;
    browser.finish().await;

    let path = url.strip_prefix(&shop.base).unwrap();
    for wrong in [&path[..path.len() - 1], path.split('?').next().unwrap()] {
        let page = shop.get(wrong).await;
        assert!(page.status == 404 && !page.text.contains("zoe@"), "{wrong}");
    }
    let list = shop.get("/v1/admin/sales/drop/export/orders.csv").admin().await.text;
    assert!(list.contains(reference) && list.contains("zoe@example.com"), "{list}");
    let found = shop.get("/v1/admin/sales/drop/reservations?email=Zoe@example.com").admin().await.expect(200);
    assert_eq!(found["reservations"][0]["id"], order["id"]);
    shop.finish().await;
}
