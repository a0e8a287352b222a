//! Finding the entries of a list anywhere in a text. `docs/scan.md` defines each kind of token.

mod bitmap;
mod candidates;
mod escapes;
mod forms;
mod list;
mod scanner;
mod texts;
mod tokenizer;

pub use list::TokenList;
pub use scanner::{Hit, Scanner};
