//! What follows from the cluster's token: tokens with fewer rights, and the key for TLS. Every
//! shard derives the same ones, so a cluster needs only the one secret.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::message::Role;

/// Anyone who can connect sees the public key, and could test guesses at a shorter token with it.
pub const FEWEST_TLS_TOKEN_BYTES: usize = 20;
const SECRET_BYTES: usize = 16;
const PUBLIC_KEY_BYTES: usize = 32;

/// What a token lets its holder do. Each variant includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rights {
    /// Reading the status and the metrics.
    Watcher,
    /// Pushing experience and playing evaluations.
    Actor,
    /// Starting, training and ending runs.
    Full,
}

impl Rights {
    pub fn needed_by(role: Role) -> Self {
        match role {
            Role::Observer => Self::Watcher,
            Role::Actor { .. } => Self::Actor,
            Role::Learner => Self::Full,
        }
    }

    /// The token with these rights in a cluster. A lesser one is `NAME.SECRET.PUBLIC_KEY`.
    pub fn token(self, cluster_token: &str) -> String {
        let name = match self {
            Self::Watcher => "watcher",
            Self::Actor => "actor",
            Self::Full => return cluster_token.to_owned(),
        };
        let secret = URL_SAFE_NO_PAD.encode(&derive(cluster_token, name).as_ref()[..SECRET_BYTES]);
        format!("{name}.{secret}.{}", URL_SAFE_NO_PAD.encode(derive_public_key(cluster_token)))
    }
}

/// Whether this is an actor's or a watcher's token.
pub fn is_derived(token: &str) -> bool {
    carried_public_key(token).is_some()
}

/// The Ed25519 public key of the cluster that any of its tokens belongs to.
pub(crate) fn public_key(token: &str) -> Vec<u8> {
    carried_public_key(token).unwrap_or_else(|| derive_public_key(token))
}

/// The cluster's Ed25519 private key, as the PKCS #8 document of RFC 8410.
pub(crate) fn private_key(cluster_token: &str) -> Vec<u8> {
    const HEADER: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
    [HEADER, derive(cluster_token, "tls").as_ref()].concat()
}

fn derive_public_key(cluster_token: &str) -> Vec<u8> {
    let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(&private_key(cluster_token));
    pair.expect("any 32 bytes are a key").public_key().as_ref().to_vec()
}

fn carried_public_key(token: &str) -> Option<Vec<u8>> {
    let rest = token.strip_prefix("actor.").or(token.strip_prefix("watcher."))?;
    let key = URL_SAFE_NO_PAD.decode(rest.split_once('.')?.1).ok()?;
    (key.len() == PUBLIC_KEY_BYTES).then_some(key)
}

fn derive(cluster_token: &str, purpose: &str) -> hmac::Tag {
    let key = hmac::Key::new(hmac::HMAC_SHA256, cluster_token.as_bytes());
    hmac::sign(&key, format!("understudy {purpose}").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users keep these tokens, so they must never change. OpenSSL gives the same values.
    #[test]
    fn derived_tokens_are_fixed_and_carry_the_public_key() {
        let actor = Rights::Actor.token("sesame");
        assert_eq!(
            actor,
            "actor.R-hay9qOTG3GhhVLovX9Xw.o3nNhy322uLYgU9NOlD86Ri7BunNeq3wrHYzGXceIlU"
        );
        let watcher = Rights::Watcher.token("sesame");
        assert_eq!(
            watcher,
            "watcher.17GIVM9oZTayvgEC574lWg.o3nNhy322uLYgU9NOlD86Ri7BunNeq3wrHYzGXceIlU"
        );
        assert!(is_derived(&actor) && is_derived(&watcher) && !is_derived("actor.a.b"));
        assert_eq!(public_key(&actor), public_key("sesame"));
        assert_ne!(public_key("barley"), public_key("sesame"));
    }
}
