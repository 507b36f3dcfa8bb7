//! TLS with no files: replay's key follows from the cluster's token, and clients pin that key.

use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair, PKCS_ED25519};
use ring::signature::{ED25519, UnparsedPublicKey};
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, ServerConfig, SignatureScheme,
};

use super::{Identity, Trust, provider};
use crate::token;

const SUPPORTED: &str = "the provider supports TLS 1.3 and Ed25519";

/// Accepts only a server that signs the handshake with this Ed25519 key. That proves who it is, so
/// the names and dates in its certificate do not matter.
#[derive(Debug)]
struct PinnedKey(Vec<u8>);

impl Identity {
    /// Makes a self-signed certificate for the key that follows from the cluster's token.
    pub fn from_token(cluster_token: &str) -> Self {
        let key = PrivatePkcs8KeyDer::from(token::private_key(cluster_token));
        let certificate = KeyPair::from_pkcs8_der_and_sign_algo(&key, &PKCS_ED25519)
            .and_then(|pair| CertificateParams::new(["understudy".to_owned()])?.self_signed(&pair))
            .expect(SUPPORTED);
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_no_client_auth().with_single_cert(vec![certificate.into()], key.into())
            });
        Self(Arc::new(config.expect(SUPPORTED)).into())
    }
}

impl Trust {
    /// Trusts the servers of the cluster that any of its tokens belongs to.
    pub fn from_token(token: &str) -> Self {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect(SUPPORTED)
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(PinnedKey(token::public_key(token))))
            .with_no_client_auth();
        Self(Arc::new(config).into())
    }
}

impl ServerCertVerifier for PinnedKey {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let verified =
            UnparsedPublicKey::new(&ED25519, &self.0).verify(message, signed.signature());
        verified.map_err(|_| CertificateError::BadSignature)?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }
}
