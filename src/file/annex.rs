//! What a filter's header has no room for. It fills the page that the header starts.

use bytemuck::Zeroable;

use crate::block::plain_data;
use crate::error::Result;
use crate::key::{MAX_PATTERN_BYTES, Masks, Tokens};
use crate::layout::{Header, Spec};

plain_data! {
    pub(super) struct Annex {
        mask_kinds: u8,
        has_tokens: u8,
        unused: [u8; 6],
        tokens: Tokens,
        reserved: [u8; 78],
        pattern_bytes: u16,
        pattern: [u8; MAX_PATTERN_BYTES],
    }
}

impl Annex {
    pub(super) fn is_needed(spec: &Spec) -> bool {
        spec.tokens || !spec.masks.is_empty()
    }

    pub(super) fn of(header: &Header) -> Self {
        let (mask_kinds, pattern) = header.spec.masks.to_stored();
        let mut annex = Self { mask_kinds, pattern_bytes: pattern.len() as u16, ..Self::zeroed() };
        (annex.has_tokens, annex.tokens) = (header.spec.tokens.into(), header.tokens);
        annex.pattern[..pattern.len()].copy_from_slice(pattern.as_bytes());
        annex
    }

    pub(super) fn add_to(&self, header: &mut Header) -> Result<()> {
        let pattern = &self.pattern[..MAX_PATTERN_BYTES.min(self.pattern_bytes.into())];
        header.spec.masks = Masks::from_stored(self.mask_kinds, &String::from_utf8_lossy(pattern))?;
        (header.spec.tokens, header.tokens) = (self.has_tokens != 0, self.tokens);
        Ok(())
    }
}
