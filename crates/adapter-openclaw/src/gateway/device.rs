use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer, SigningKey};
use sha2::{Digest, Sha256};
use warden_core::{Error, ErrorKind, Result};
use warden_host::{Lock, files};

use crate::Home;

/// The key pair that identifies session-warden to the gateway. We have our own, because the
/// `openclaw` command's identity can be stuck with too few scopes.
pub struct Device(SigningKey);

impl Device {
    /// Loads the stored key, or creates and stores one. Reusing the key keeps the gateway from
    /// pairing a new device for each call.
    pub fn of(home: &Home) -> Result<Self> {
        let path = home.own_folder().join("device.key");
        let _creating = Lock::take(&home.own_folder().join("locks/device"))?;
        let seed = match files::read(&path)?.and_then(|bytes| bytes.try_into().ok()) {
            Some(seed) => seed,
            None => random().and_then(|seed| files::write(&path, &seed).map(|_| seed))?,
        };
        Ok(Self(SigningKey::from_bytes(&seed)))
    }

    pub fn id(&self) -> String {
        hex::encode(Sha256::digest(self.0.verifying_key().as_bytes()))
    }

    pub fn public_key(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.0.verifying_key().as_bytes())
    }

    pub fn sign(&self, message: &str) -> String {
        URL_SAFE_NO_PAD.encode(self.0.sign(message.as_bytes()).to_bytes())
    }
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::new(ErrorKind::Io, format!("no randomness: {error}")))?;
    Ok(bytes)
}

/// A random id in the form that the gateway gives its sessions.
pub fn new_uuid() -> Result<String> {
    Ok(uuid::Builder::from_random_bytes(random()?).into_uuid().to_string())
}
