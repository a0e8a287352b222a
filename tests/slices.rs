//! A filter built in slices is the filter built in one place, or an error.

use bloomline::{BloomFilter, Error, HashAlgorithm, Slicing, keys_from_fn};

fn parcels_of(slicing: &Slicing, keys: std::ops::Range<u64>) -> Vec<Vec<u8>> {
    let mut router = slicing.router();
    router.insert_batch(keys);
    router.take_parcels()
}

fn build_slice(slicing: &Slicing, slice: usize, parcels: &[&Vec<u8>]) -> Vec<u8> {
    let mut builder = slicing.slice_builder(slice).unwrap();
    parcels.iter().for_each(|parcel| builder.add(parcel).unwrap());
    builder.to_bytes()
}

#[test]
fn any_slicing_gives_the_same_file_whatever_the_order_and_repeats() {
    // The last two have packed ranges of the greatest size, and pages.
    for (capacity, rate, slices) in [
        (1, 0.01, 5),
        (5_000, 0.01, 1),
        (5_000, 1e-6, 7),
        (5_000, 1e-9, 999),
        (60_000_000, 0.01, 2),
        (20_000_000, 1e-6, 3),
    ] {
        let settings = BloomFilter::builder().rate(rate).seed(7);
        let mut whole = settings.build(capacity).unwrap();
        whole.insert_batch(0..5_000);
        let sent = Slicing::new(settings, capacity, slices).unwrap().to_bytes();
        let slicing = Slicing::from_bytes(&sent).unwrap();
        assert_eq!(slicing.slices(), slices.min(whole.header().spec.blocks as usize));

        let (low, high) = (parcels_of(&slicing, 0..1_234), parcels_of(&slicing, 1_234..5_000));
        let mut assembler = slicing.assembler().unwrap();
        for slice in (0..slicing.slices()).rev() {
            let (low, high) = (&low[slice], &high[slice]);
            assembler.add(&build_slice(&slicing, slice, &[high, low, high])).unwrap();
            assembler.add(&build_slice(&slicing, slice, &[low])).unwrap();
        }
        assert!(assembler.finish().unwrap().to_bytes() == whole.to_bytes(), "{slices} slices");
    }
}

#[test]
fn a_random_seed_kinds_and_nulls_survive_the_trip() {
    let settings = BloomFilter::builder().hash(HashAlgorithm::SipHash);
    let slicing = Slicing::new(settings, 100, 1).unwrap();
    let mut router = Slicing::from_bytes(&slicing.to_bytes()).unwrap().router();
    router.insert_batch(keys_from_fn(2, |row| [Some("a"), None][row]));
    router.insert_batch([-1]);
    let mut assembler = slicing.assembler().unwrap();
    assembler.add(&build_slice(&slicing, 0, &[&router.take_parcels()[0]])).unwrap();
    let filter = assembler.finish().unwrap();

    let mut whole = BloomFilter::like(&filter.header()).unwrap();
    whole.insert("a");
    whole.insert(-1);
    assert_eq!(filter.to_bytes(), whole.to_bytes());
}

#[test]
fn a_router_sends_eight_bytes_a_flat_entry_and_starts_afresh() {
    let settings = BloomFilter::builder().rate(1e-6);
    let entries = 100_000 * settings.plan(1_000_000).unwrap().blocks_per_key as usize;
    let mut router = Slicing::new(settings, 1_000_000, 4).unwrap().router();
    let mut take_bytes = |keys, full| {
        router.insert_batch(0..keys);
        assert_eq!(router.is_full(), full);
        router.take_parcels().iter().map(Vec::len).sum::<usize>()
    };
    let (loaded, empty) = (take_bytes(100_000, true), take_bytes(0, false));
    assert_eq!(loaded - empty, 8 * entries);
}

#[test]
fn stray_damaged_and_missing_messages_are_errors() {
    let slicing = Slicing::new(BloomFilter::builder(), 100, 2).unwrap();
    let other = Slicing::new(BloomFilter::builder().seed(1), 100, 2).unwrap();
    let parcels = parcels_of(&slicing, 0..10);
    let built = build_slice(&slicing, 0, &[&parcels[0]]);
    let (mut builder, mut assembler) =
        (slicing.slice_builder(0).unwrap(), slicing.assembler().unwrap());

    assert!(matches!(builder.add(&parcels[1]), Err(Error::Mismatch(_))));
    assert!(builder.add(&parcels_of(&other, 0..10)[0]).is_err());
    assert!(builder.add(&built).is_err());
    assert!(assembler.add(&parcels[0]).is_err());
    let spoiled = |bytes: &[u8]| -> Vec<Vec<u8>> {
        let both = |at: usize| {
            let mut flipped = bytes.to_vec();
            flipped[at] ^= 1;
            [flipped, bytes[..at].to_vec()]
        };
        (0..bytes.len()).flat_map(both).collect()
    };
    assert!(spoiled(&parcels[0]).iter().all(|bytes| builder.add(bytes).is_err()));
    assert!(spoiled(&built).iter().all(|bytes| assembler.add(bytes).is_err()));
    assert!(spoiled(&slicing.to_bytes()).iter().all(|bytes| Slicing::from_bytes(bytes).is_err()));

    assembler.add(&built).unwrap();
    assert_eq!(assembler.finish().unwrap_err().to_string(), "slice 1 of 2 has not arrived");
    assert!(slicing.slice_builder(2).is_err());
    assert!(Slicing::new(BloomFilter::builder(), 100, 0).is_err());
}

#[test]
fn a_key_of_a_paged_filter_travels_once_at_any_rate() {
    for rate in [1e-6, 1e-9, 1e-15] {
        let slicing = Slicing::new(BloomFilter::builder().rate(rate), 5_000_000, 3).unwrap();
        let bytes = |keys| parcels_of(&slicing, 0..keys).concat().len();
        assert_eq!(bytes(100_000) - bytes(0), 100_000 * 16, "at {rate:e}");
    }
}
