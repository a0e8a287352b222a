//! Saving, opening and locking files.

use std::path::Path;
use std::{fs, thread};

use bloomline::{BloomFilter, Error, FileType, Header, WriteLock};

use crate::support::{assert_fails, count_found, filled, mapped, scratch};

fn names(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_saved_filter_opens_every_way() {
    let (folder, path) = scratch("filter");
    for capacity in [1, 2_000_000] {
        let filter = filled(capacity, 1e-6, 0..capacity.min(50_000));
        filter.save(&path).unwrap();
        assert!(fs::read(&path).unwrap() == filter.to_bytes());
        assert_eq!(Header::read(&path).unwrap(), filter.header());
        assert_eq!(FileType::of(&path).unwrap(), Some(FileType::Filter));
        for opened in [BloomFilter::load(&path).unwrap(), mapped(&path).unwrap()] {
            assert_eq!((&opened, opened.header()), (&filter, filter.header()));
        }
    }
    assert_eq!(names(folder.path()), ["filter"]);
}

#[test]
fn a_mapped_filter_and_its_file_do_not_change_each_other() {
    let (_folder, path) = scratch("filter");
    let original = filled(10_000, 1e-9, 0..1_000);
    original.save(&path).unwrap();
    let mut mapped = mapped(&path).unwrap();
    mapped.insert("private");
    assert_eq!(BloomFilter::load(&path).unwrap(), original);
    filled(1, 0.5, 0..1).save(&path).unwrap();
    assert_eq!(count_found(&mapped, 0..2_000), 1_000);
    assert!(mapped.clone().contains("private"));
}

#[test]
fn only_a_filter_or_an_empty_file_is_overwritten() {
    let (folder, path) = scratch("notes");
    let filter = filled(10, 0.01, 0..10);
    fs::write(&path, "my notes").unwrap();
    assert_fails(filter.save(&path), "will not be overwritten");
    assert_fails(BloomFilter::load(&path), "not a Bloomline filter");
    assert_eq!(fs::read(&path).unwrap(), b"my notes");
    assert_fails(filter.save(folder.path()), "not a regular file");
    assert_fails(filter.save(folder.path().join("missing/filter")), "missing");
    fs::write(&path, "").unwrap();
    filter.save(&path).unwrap();
    assert_eq!(BloomFilter::load(&path).unwrap(), filter);
}

#[test]
fn a_failed_write_is_reported() {
    let filter = filled(10, 0.01, 0..10);
    for room in 0..filter.to_bytes().len() {
        assert!(filter.write_to(&mut vec![0; room][..]).is_err());
    }
}

#[test]
fn readers_see_a_whole_file_while_it_is_replaced() {
    let (_folder, path) = scratch("filter");
    let versions = [filled(100_000, 0.01, 0..100), filled(50_000, 0.01, 100..200)];
    versions[0].save(&path).unwrap();
    thread::scope(|scope| {
        let writer = scope.spawn(|| (0..40).for_each(|n| versions[n % 2].save(&path).unwrap()));
        while !writer.is_finished() {
            assert!(versions.contains(&BloomFilter::load(&path).unwrap()));
        }
    });
}

#[test]
fn a_lock_excludes_other_writers_and_leaves_nothing_behind() {
    let (folder, path) = scratch("filter");
    let lock = WriteLock::acquire(&path).unwrap();
    assert!(matches!(WriteLock::try_acquire(&path), Err(Error::Locked { .. })));
    filled(1, 0.5, 0..1).save(&path).unwrap();
    assert!(matches!(WriteLock::try_acquire(&path), Err(Error::Locked { .. })));
    drop(lock);
    assert_eq!(names(folder.path()), ["filter"]);

    let side = folder.path().join("filter.lock");
    fs::write(&side, "somebody's own").unwrap();
    drop(WriteLock::try_acquire(&path).unwrap());
    assert_eq!(fs::read(&side).unwrap(), b"somebody's own");
}

#[test]
fn writers_that_lock_lose_no_update() {
    let (_folder, path) = scratch("filter");
    BloomFilter::new(60, 1e-9).unwrap().save(&path).unwrap();
    let add = |key: u64| {
        let _lock = WriteLock::acquire(&path).unwrap();
        let mut filter = BloomFilter::load(&path).unwrap();
        filter.insert(key);
        filter.save(&path).unwrap();
    };
    thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || (writer * 15..(writer + 1) * 15).for_each(add));
        }
    });
    assert_eq!(count_found(&BloomFilter::load(&path).unwrap(), 0..60), 60);
}

#[cfg(unix)]
#[test]
fn links_lead_saves_and_locks_to_their_target() {
    use std::os::unix::fs::symlink;

    let (folder, link) = scratch("link");
    let [middle, target] = ["data/middle", "data/target"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("data")).unwrap();
    symlink(&middle, &link).unwrap();
    symlink("target", &middle).unwrap();
    // The first save creates the target.
    for filter in [filled(10, 0.01, 0..5), filled(10, 0.01, 0..10)] {
        filter.save(&link).unwrap();
        assert!(link.is_symlink() && middle.is_symlink());
        assert_eq!(BloomFilter::load(&target).unwrap(), filter);
    }
    let _lock = WriteLock::acquire(&link).unwrap();
    assert_fails(WriteLock::try_acquire(&target), "another writer");

    let circle = folder.path().join("circle");
    symlink("circle", &circle).unwrap();
    assert_fails(filled(1, 0.5, 0..1).save(&circle), "circle");
    assert_fails(WriteLock::acquire(&circle), "symbolic links");
}

#[cfg(unix)]
#[test]
fn a_save_keeps_the_permissions_that_guard_a_secret() {
    use std::os::unix::fs::PermissionsExt;

    let (_folder, path) = scratch("filter");
    fs::write(&path, "").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    filled(1, 0.5, 0..1).save(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_save_does_not_undo_another_writer() {
    let (_folder, path) = scratch("f");
    filled(100, 1e-9, 0..1).save(&path).unwrap();
    let [mut ours, mut theirs] = [(); 2].map(|()| BloomFilter::load(&path).unwrap());
    ours.insert(1);
    theirs.insert(2);
    theirs.save(&path).unwrap();
    assert_fails(ours.save(&path), "has changed since");
    assert_fails(ours.clone().save(path.parent().unwrap().join("./f")), "has changed since");

    ours.union(&BloomFilter::load(&path).unwrap()).unwrap();
    let shared = bloomline::AtomicBloomFilter::from(ours);
    for key in [3, 4] {
        shared.insert(key);
        shared.snapshot().unwrap().save(&path).unwrap();
    }
    assert_eq!(BloomFilter::load(&path).unwrap(), filled(100, 1e-9, 0..5));
}

#[test]
fn a_mapped_filter_notices_that_its_file_was_rewritten() {
    let (_folder, path) = scratch("f");
    filled(100, 1e-9, 0..1).save(&path).unwrap();
    let replaced = mapped(&path).unwrap();
    filled(100, 1e-9, 1..2).save(&path).unwrap();
    let rewritten = mapped(&path).unwrap();
    std::fs::write(&path, filled(100, 1e-9, 2..3).to_bytes()).unwrap();
    assert!(replaced.check_mapped_file().is_ok() && replaced.contains(0));
    assert_fails(rewritten.check_mapped_file(), "changed in place");
    assert_fails(rewritten.save(path.with_extension("copy")), "changed in place");
}

#[test]
fn a_copy_does_not_undo_another_but_may_follow_an_earlier_one() {
    let (_folder, path) = scratch("f");
    BloomFilter::new(100, 1e-9).unwrap().save(&path).unwrap();
    let mut ours = BloomFilter::load(&path).unwrap();
    let mut sibling = ours.clone();
    for key in ["a", "b"] {
        ours.insert(key);
        ours.clone().save(&path).unwrap();
    }
    sibling.insert("c");
    assert_fails(sibling.save(&path), "has changed since");
    assert!(BloomFilter::load(&path).unwrap() == ours);
}
