//! Showing pieces of the input in messages.

/// The start of some input, safe to print on a terminal.
pub(super) fn excerpt(text: &[u8]) -> String {
    const BYTES: usize = 60;
    let shown = String::from_utf8_lossy(&text[..text.len().min(BYTES)]);
    format!("{}{}", shown.escape_debug(), if text.len() > BYTES { "..." } else { "" })
}

pub(super) fn list_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 40;
    let mut names: Vec<String> =
        names.take(SHOWN + 1).map(|name| excerpt(name.as_bytes()).replace("\\'", "'")).collect();
    if let Some(last) = names.get_mut(SHOWN) {
        *last = "...".into();
    }
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
