//! The commands in the docs, and the output that is shown for them.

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
fn the_shell_blocks_of_each_page_print_its_text_blocks() {
    let pages = std::fs::read_dir("docs")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain(["README.md".into()]);
    let mut pages_run = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let script = code_blocks(&page, "sh");
        if script.is_empty() {
            continue;
        }
        // `tail -F` never ends by itself.
        let setup = "exec 2>&1; tail() { timeout 1 tail \"$@\"; }";
        let ran = Sandbox::new().shell(&format!("{setup}\n{script}"));
        assert_eq!(ran.stdout(), code_blocks(&page, "text"), "{}", page.display());
        assert!(ran.0.status.success(), "{}", page.display());
        pages_run += 1;
    }
    assert!(pages_run >= 7);
}
