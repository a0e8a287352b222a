//! Keys from `Serialize` types, and filters in serde documents.

use std::collections::BTreeMap;

use bloomline::{BloomFilter, Serialized, Structured};
use serde::Serialize;
use serde_json::json;

use crate::keys::{assert_allocates_nothing, digest};
use crate::support::filled;

#[derive(Serialize)]
struct Id(u32);

#[derive(Serialize)]
enum Event {
    Ping,
    Close(Id),
    Move(i8, f64),
    Open { path: &'static str, by: Option<char>, modes: Vec<bool> },
}

fn events() -> [Event; 4] {
    let open = Event::Open { path: "cafe\u{301}", by: None, modes: vec![true] };
    [Event::Ping, Event::Close(Id(7)), Event::Move(-1, 0.5), open]
}

#[test]
fn a_type_is_the_key_of_its_json() {
    let documents = [
        json!("Ping"),
        json!({"Close": 7}),
        json!({"Move": [-1, 0.5]}),
        json!({"Open": {"modes": [true], "path": "caf\u{e9}", "by": null}}),
    ];
    for (i, event) in events().iter().enumerate() {
        for (j, document) in documents.iter().enumerate() {
            assert_eq!(digest(Serialized(event)) == digest(Serialized(document)), i == j);
        }
    }
}

#[test]
fn serde_and_the_value_trait_agree() {
    let key = ("a", u128::MAX, 1.5f32, None::<i8>, [1, 2], BTreeMap::from([(2, "x"), (10, "y")]));
    assert_eq!(digest(Serialized(&key)), digest(&key));
    assert_eq!(digest(Serialized(7)), digest(Structured(7)));
}

#[test]
fn a_struct_costs_no_allocation() {
    assert_allocates_nothing(Serialized(events()));
}

#[test]
fn a_filter_survives_a_document_and_damage_does_not() {
    let filter = filled(100, 1e-6, 0..100);
    let mut document = serde_json::to_value(&filter).unwrap();
    let copy: BloomFilter = serde_json::from_value(document.clone()).unwrap();
    assert_eq!(copy.to_bytes(), filter.to_bytes());
    document[200] = json!(!filter.to_bytes()[200]);
    let error = serde_json::from_value::<BloomFilter>(document).unwrap_err();
    assert!(error.to_string().contains("checksum"), "{error}");
}
