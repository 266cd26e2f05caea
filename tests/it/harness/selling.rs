//! The calls that most tests make, by name.

use jiff::SignedDuration;
use rushgate::{
    domain::{BuyerId, Place},
    selling::waiting_room::{Holder, Tokens},
};
use serde_json::{Value, json};

use super::{Api, BUYER_SECRET, Reply, Rig, client::Request};

/// Someone who was let in without standing in line.
#[derive(Clone, Debug)]
pub struct Buyer {
    pub sale: String,
    pub holder: Holder,
    pub ticket: String,
    /// An admission token that lasts two minutes.
    pub token: String,
}

impl Rig {
    /// An anonymous buyer with a place of their own.
    pub fn admit(&self, sale: &str) -> Buyer {
        let place = self.next_place();
        self.sign(sale, Holder { buyer: BuyerId::guest(place), place })
    }

    /// Another place for the buyer of this name.
    pub fn admit_as(&self, sale: &str, buyer: &str) -> Buyer {
        self.sign(sale, Holder { buyer: buyer.parse().unwrap(), place: self.next_place() })
    }

    /// What the shop would give this buyer, for a sale with `buyers = "signed"`.
    pub fn buyer_token(&self, buyer: &str) -> String {
        buyer_token(buyer, self.clock.now().as_second() + 86_400)
    }

    /// Takes `quantity` of `sku` for a new buyer. Returns the buyer and the reservation's id.
    pub async fn hold(&self, sale: &str, sku: &str, quantity: u32) -> (Buyer, String) {
        let buyer = self.admit(sale);
        let reservation = self.reserve(&buyer, sku, quantity).await.expect(201);
        (buyer, reservation["id"].as_str().unwrap().to_owned())
    }

    /// From an issuer that no gateway is, so the line never gives it out.
    fn next_place(&self) -> Place {
        Place::new(self.places.fetch_add(1, std::sync::atomic::Ordering::Relaxed), Place::ISSUERS - 1)
    }

    fn sign(&self, sale: &str, holder: Holder) -> Buyer {
        let (tokens, id, now): (&Tokens, _, _) = (&self.tokens, sale.parse().unwrap(), self.clock.now());
        let token = tokens.sign_admission(&id, &holder, now, now + SignedDuration::from_secs(120));
        Buyer { sale: sale.to_owned(), ticket: tokens.sign_ticket(&id, &holder), token, holder }
    }
}

pub fn buyer_token(buyer: &str, expires: i64) -> String {
    let key = jsonwebtoken::EncodingKey::from_secret(BUYER_SECRET.as_bytes()).unwrap();
    jsonwebtoken::encode(&jsonwebtoken::Header::default(), &json!({ "sub": buyer, "exp": expires }), &key).unwrap()
}

impl Api {
    pub fn put_sale(&self, sale: &str, document: Value) -> Request {
        self.put(&format!("/v1/admin/sales/{sale}")).admin().json(document)
    }

    /// Creates a sale of `stock` units of `shoe` at 10.00 EUR. The members of `more` are added to it.
    pub async fn open_sale(&self, sale: &str, stock: u32, more: Value) {
        let mut document = json!({ "currency": "EUR", "items": [{ "sku": "shoe", "price": "10.00", "stock": stock }] });
        document.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.put_sale(sale, document).await.expect(201);
    }

    /// The admin's view of a sale.
    pub async fn sale(&self, sale: &str) -> Value {
        self.get(&format!("/v1/admin/sales/{sale}")).admin().await.expect(200)
    }

    /// An item's held, sold and available units.
    pub async fn counts(&self, sale: &str, sku: &str) -> [i64; 3] {
        let sale = self.sale(sale).await;
        let item = sale["items"].as_array().unwrap().iter().find(|item| item["sku"] == sku).unwrap();
        ["held", "sold", "available"].map(|count| item[count].as_i64().unwrap())
    }

    /// Always under the same key, so calling it again is a retry.
    pub async fn reserve(&self, buyer: &Buyer, sku: &str, quantity: u32) -> Reply {
        self.reserve_cart(buyer, "first", json!([{ "sku": sku, "quantity": quantity }])).await
    }

    pub async fn reserve_cart(&self, buyer: &Buyer, key: &str, items: Value) -> Reply {
        let request = self.post(&format!("/v1/sales/{}/reservations", buyer.sale));
        request.bearer(&buyer.token).key(key).json(json!({ "items": items })).await
    }

    pub async fn reservation(&self, buyer: &Buyer, id: &str) -> Reply {
        self.get(&format!("/v1/sales/{}/reservations/{id}", buyer.sale)).bearer(&buyer.ticket).await
    }

    pub async fn cancel(&self, buyer: &Buyer, id: &str) -> Reply {
        self.post(&format!("/v1/sales/{}/reservations/{id}/cancel", buyer.sale)).bearer(&buyer.ticket).await
    }

    pub async fn confirm(&self, sale: &str, id: &str, payment_reference: &str) -> Reply {
        let request = self.post(&format!("/v1/admin/sales/{sale}/reservations/{id}/confirm"));
        request.admin().json(json!({ "payment_reference": payment_reference })).await
    }
}

/// Whether a packed ticket is anywhere in `text`. Each begins with a list of seven and a string, in Base64.
pub fn has_ticket(text: &str) -> bool {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    text.as_bytes().windows(36).any(|part| matches!(part, [b'l', b'6' | b'7' | b'9', ..]) && part.iter().all(is_base64))
}
