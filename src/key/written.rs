//! Keys whose bytes are made when they are hashed: addresses, characters, UUIDs and your own.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Canonical, Encoder, Key, Value};

/// A text key that has no bytes to lend. It writes them into a buffer that is reused, so that
/// hashing it allocates nothing.
///
/// ```
/// use bloomline::{BloomFilter, Canonical, Key, WriteBytes};
///
/// struct Endpoint { host: String, port: u16 }
///
/// impl WriteBytes for Endpoint {
///     fn write_bytes(&self, out: &mut Vec<u8>) {
///         out.extend(format!("{}:{}", self.host, self.port).into_bytes());
///     }
/// }
///
/// impl Key for Endpoint {
///     fn canonical(&self) -> Canonical<'_> {
///         Canonical::Written(self)
///     }
/// }
///
/// let mut filter = BloomFilter::new(100, 1e-6)?;
/// filter.insert(Endpoint { host: "db".into(), port: 5432 });
/// assert!(filter.contains("db:5432"));
/// # Ok::<(), bloomline::Error>(())
/// ```
pub trait WriteBytes {
    /// Adds its bytes to `out`, which is empty.
    fn write_bytes(&self, out: &mut Vec<u8>);
}

macro_rules! written_as_text {
    ($($(#[$attribute:meta])* $type:ty => |$value:ident, $out:ident| $write:expr;)+) => {$(
        $(#[$attribute])*
        const _: () = {
            impl WriteBytes for $type {
                #[inline]
                fn write_bytes(&self, $out: &mut Vec<u8>) {
                    let $value = self;
                    $write
                }
            }

            impl Key for $type {
                #[inline(always)]
                fn canonical(&self) -> Canonical<'_> {
                    Canonical::Written(self)
                }
            }

            impl Value for $type {
                fn encode(&self, encoder: &mut Encoder) {
                    encoder.written_text(self);
                }
            }
        };
    )+};
}

written_as_text! {
    char => |character, out| out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    Ipv4Addr => |address, out| write_dotted(address.octets(), out);
    Ipv6Addr => |address, out| write!(out, "{address}").expect("a Vec takes every write");
    IpAddr => |address, out| match address {
        IpAddr::V4(address) => address.write_bytes(out),
        IpAddr::V6(address) => address.write_bytes(out),
    };
    #[cfg(feature = "uuid")]
    uuid::Uuid => |uuid, out| out.extend_from_slice(uuid.hyphenated().encode_lower(&mut [0; 36]).as_bytes());
}

/// What `Display` writes, several times faster and with no branch on a digit.
#[inline]
fn write_dotted(octets: [u8; 4], out: &mut Vec<u8>) {
    let (mut text, mut length) = ([0; 16], 0);
    for octet in octets {
        let digits = u32::from_le_bytes([octet / 100, octet / 10 % 10, octet % 10, 0]);
        let skipped = usize::from(octet < 100) + usize::from(octet < 10);
        let dotted = (digits + u32::from_le_bytes(*b"000.")) >> (8 * skipped);
        text[length..length + 4].copy_from_slice(&dotted.to_le_bytes());
        length += 4 - skipped;
    }
    let end = out.len() + length - 1;
    out.extend_from_slice(&text);
    out.truncate(end);
}
