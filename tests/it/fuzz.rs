//! Feeds mangled input to the parsers that we wrote. None may panic, and none may believe a changed token.
//! Parsers that are private to a module have such a test beside them.

use std::{collections::HashMap, path::Path};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{KeyInit, Mac};
use jiff::Timestamp;
use rushgate::{
    catalog::{Progress, import},
    domain::{
        BuyerId, Contact, ETicketCode, JournalEntry, Place, TaxRate,
        fuzzing::{fuzz, fuzz_text},
        parse,
    },
    i18n,
    inventory::ledger::archive::Month,
    platform::config::Settings,
    sales::{CartRequest, Sale, SaleDocument},
    selling::waiting_room::{Holder, Tokens},
};
use serde_json::json;

use crate::{harness::TOKEN_SECRET, layers::files_under};

fn now() -> Timestamp {
    "2027-01-01T00:00:00Z".parse().unwrap()
}

fn sale(toml: &str) -> Option<Sale> {
    SaleDocument::from_toml(toml).and_then(|(id, document)| document.applied_to(&id, None)).ok()
}

#[test]
fn tokens() {
    let settings = Settings::load(&[&format!("token_secret = {TOKEN_SECRET:?}")], None, HashMap::new()).unwrap();
    let (tokens, sale, place) = (Tokens::new(&settings).unwrap(), "drop".parse().unwrap(), Place(65_537));
    let token = tokens.sign_admission(&sale, &Holder { buyer: BuyerId::guest(place), place }, now(), now());
    let parts: Vec<&str> = token.split('.').collect();
    fuzz(&[token.clone().into_bytes()], |input| {
        let input = String::from_utf8_lossy(input);
        assert!(tokens.check_ticket(&input, &sale).is_err());
        assert_eq!(tokens.check_admission(&input, &sale).is_ok(), input == token);
        input == token
    });
    let ticket = tokens.sign_ticket(&sale, &Holder { buyer: "ann".parse().unwrap(), place });
    fuzz(&[ticket.clone().into_bytes()], |input| {
        let input = String::from_utf8_lossy(input);
        assert_eq!(tokens.check_ticket(&input, &sale).is_ok(), input == ticket);
        input == ticket
    });
    // These two are under a true signature, so that what is signed is read.
    let mac = |key: &[u8], bytes: &[u8]| {
        hmac::Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(bytes).finalize().into_bytes()
    };
    let (packed, key) = (URL_SAFE_NO_PAD.decode(&ticket).unwrap(), mac(TOKEN_SECRET.as_bytes(), b"packed ticket"));
    fuzz(&[packed[..packed.len() - 18].to_vec()], |packed| {
        tokens.check_ticket(&URL_SAFE_NO_PAD.encode([packed, &mac(&key, packed)[..18]].concat()), &sale).is_ok()
    });
    fuzz(&[URL_SAFE_NO_PAD.decode(parts[1]).unwrap()], |claims| {
        let signed = format!("{}.{}", parts[0], URL_SAFE_NO_PAD.encode(claims));
        let tag = URL_SAFE_NO_PAD.encode(mac(TOKEN_SECRET.as_bytes(), signed.as_bytes()));
        tokens.check_admission(&format!("{signed}.{tag}"), &sale).is_ok()
    });
}

#[test]
fn journal_entries() {
    let head = rmp_serde::to_vec(&(7, "before", "this", 1_800_000_000_000_i64, 0, "hxh")).unwrap();
    let cart = json!([["double", 2, 9000, ["2027-06-01", "2027-06-03"]], ["cap", 1, 2500]]);
    let hold = (uuid::Uuid::from_u128(9), "ann", "key", 0, 0);
    let requests = rmp_serde::to_vec(&(1_800_000_300_000_i64, [cart], [hold; 3])).unwrap();
    assert_eq!(JournalEntry::decode(&head, &requests).unwrap().holds.len(), 2);
    fuzz(std::slice::from_ref(&head), |head| JournalEntry::decode(head, &requests).is_ok());
    fuzz(&[requests], |requests| JournalEntry::decode(&head, requests).is_ok());
}

#[test]
fn imports() {
    let fixtures = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/import"), "csv");
    let mut samples: Vec<Vec<u8>> = fixtures.iter().map(|file| std::fs::read(file).unwrap()).collect();
    samples.sort();
    let mut workbook = rust_xlsxwriter::Workbook::new();
    workbook.add_worksheet().write_row_matrix(0, 0, [["sku", "price", "stock"], ["cap", "2.50", "9"]]).unwrap();
    samples.push(workbook.save_to_buffer().unwrap());
    let empty = sale("id = 's'\ncurrency = 'EUR'\ntimezone = 'Europe/Berlin'\nitems = []").unwrap();
    fuzz(&samples, |file| {
        let (options, progress) = (import::ImportOptions::default(), Progress::default());
        let read = import::read(file.to_vec().into(), &options, &empty, now(), &progress, &mut Default::default());
        read.and_then(|(document, _)| document.applied_to(&empty.id, Some(&empty))).is_ok()
    });
}

#[test]
fn sale_files_and_carts() {
    let files = [include_str!("../../config/demo.toml"), include_str!("../../config/demo-hotel.toml")];
    fuzz(&files.map(Vec::from), |file| sale(&String::from_utf8_lossy(file)).is_some());

    let items = "items = [{sku = 'cap', price = '2.50', stock = 9},
        {sku = 'double', price = '90', nights = [{from = 2027-06-01, until = 2027-07-01, stock = 2}]}]";
    let hotel = sale(&format!("id = 's'\ncurrency = 'EUR'\ntimezone = 'Europe/Berlin'\n{items}")).unwrap();
    let cart = json!([{"sku": "cap", "quantity": 2}, {"sku": "double", "quantity": 1, "check_in": "2027-06-01", "check_out": "2027-06-03"}]);
    fuzz(&[cart.to_string().into_bytes()], |cart| {
        let priced = parse::bytes(cart).and_then(CartRequest::new).and_then(|order| hotel.price(&order, now()));
        priced.is_ok_and(|cart| cart.total().0 >= 0 && !cart.cells().is_empty())
    });
}

#[test]
fn short_texts() {
    fuzz_text(&["7K3M-9QW2-XD4T-8HBN"], |text| {
        text.parse::<ETicketCode>().is_ok_and(|code| code.to_string().parse() == Ok(code))
    });
    fuzz_text(&["19", "7.25"], |text| text.parse::<TaxRate>().is_ok());
    fuzz_text(&["2031-04"], |text| text.parse::<Month>().is_ok());
    fuzz_text(&["Ann.Lee+shoes@gmail.com"], |text| {
        Contact::checked_email(text).is_ok_and(|email| Contact::mailbox(&email).contains('@'))
    });
    let message = "left = { $count ->\n [one] One left\n *[other] { $count } left\n}\n";
    fuzz_text(&[message, "hello = Hello, { $name }\n"], |text| i18n::compile(text).is_ok());
}
