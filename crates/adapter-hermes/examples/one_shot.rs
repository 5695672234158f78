//! Asks a Hermes agent one question outside any chat: `one_shot AGENT PROMPT`.

use std::time::Duration;

use adapter_hermes::{Hermes, Home};
use warden_core::{Control, Env, ErrorKind};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, agent, prompt] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: one_shot AGENT PROMPT".into());
    };
    for home in Home::discover(&std::env::vars().collect::<Env>()) {
        match Hermes::new(home).one_shot(agent, prompt, Duration::from_secs(180)).await {
            Err(error) if error.kind() == ErrorKind::NotFound && error.path().is_none() => {}
            answer => return answer.map(|answer| println!("{answer}")).map_err(Into::into),
        }
    }
    Err(format!("there is no Hermes agent {agent}, or no hermes command").into())
}
