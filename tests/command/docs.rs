//! The commands in the docs, as they stand there.

use std::path::Path;

use crate::harness::Sandbox;

pub fn code_blocks(page: &Path, language: &str) -> String {
    let text = std::fs::read_to_string(page).unwrap();
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|block| block.split_once("```").unwrap().0)
        .collect()
}

#[test]
fn the_shell_blocks_of_each_page_run_in_an_empty_folder() {
    let pages = std::fs::read_dir("docs")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain(["README.md".into()]);
    let mut pages_run = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let script = code_blocks(&page, "sh");
        pages_run += usize::from(!script.is_empty());
        // `tail -F` never ends by itself.
        let ran = Sandbox::new().shell(&format!("tail() {{ timeout 1 tail \"$@\"; }}\n{script}"));
        assert!(ran.0.status.success(), "{}: {}", page.display(), ran.stderr());
        if ["logs.md", "operations.md"].iter().any(|name| page.ends_with(name)) {
            assert_eq!(ran.stdout(), code_blocks(&page, "text"), "{}", page.display());
        }
    }
    assert!(pages_run >= 3);
}
