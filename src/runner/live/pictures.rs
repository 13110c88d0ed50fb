//! Moves the pictures out of a cell's displays and into its outputs, so that its record stays small.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::guest::protocol::{MAX_DISPLAYS, MAX_LIVE_DISPLAY_BYTES};
use crate::model::{Output, Skipped, decode_base64};
use crate::runner::file_filter::FileFilter;
use crate::runner::job::Job;
use crate::runner::mask::Mask;
use crate::runner::outcome::Outcome;
use crate::store::{PackWriter, StoreError};

const EXTENSIONS: [(&str, &str); 2] = [("image/png", "png"), ("image/jpeg", "jpg")];
/// A picture unpacks to far more than its size.
const INFLATION_ROOM: u64 = 64 * MAX_LIVE_DISPLAY_BYTES as u64;

pub async fn store(
    displays: &mut [String],
    job: &Job,
    outcome: &mut Outcome,
    mut pack: PackWriter,
) -> Result<(), StoreError> {
    for text in displays.iter_mut().take(MAX_DISPLAYS) {
        let Ok(Value::Object(mut display)) = serde_json::from_str(text) else { continue };
        display.remove("path");
        let Some(Value::Object(formats)) = display.get_mut("formats") else { continue };
        let pictures = EXTENSIONS.map(|(media_type, extension)| {
            Some((
                media_type,
                extension,
                decode_base64(formats.remove(media_type)?.as_str()?.to_owned(), "a picture").ok()?,
            ))
        });
        if let Some((media_type, extension, bytes)) = pictures.into_iter().flatten().next() {
            let path = format!("figure-{}.{extension}", outcome.outputs.len() + outcome.skipped.len() + 1);
            let size = bytes.len() as u64;
            match (without_secrets(bytes, job).await?, pack.reserve(size).await?) {
                (Err(reason), _) => outcome.skipped.push(Skipped { path, reason: reason.to_owned() }),
                (_, Some(shortage)) => {
                    outcome.skipped.push(Skipped { path, reason: format!("it does not fit {shortage}") })
                }
                (Ok(bytes), None) => {
                    pack.append(&bytes).await?;
                    display.insert("path".to_owned(), path.clone().into());
                    outcome.outputs.push(Output {
                        path: path.parse().expect("it is a plain name"),
                        size: bytes.len() as u64,
                        sha256: hex::encode(Sha256::digest(&bytes)),
                        media_type: media_type.to_owned(),
                    });
                }
            }
        }
        *text = Value::from(display).to_string();
    }
    pack.finish(outcome.outputs.iter().map(|output| output.size).sum()).await
}

async fn without_secrets(bytes: Vec<u8>, job: &Job) -> std::io::Result<Result<Vec<u8>, &'static str>> {
    let Some(mask) = Mask::for_files(job.secrets.iter()) else { return Ok(Ok(bytes)) };
    Ok(tokio::task::spawn_blocking(move || FileFilter::new(mask, INFLATION_ROOM).push(&bytes, true)).await?)
}
