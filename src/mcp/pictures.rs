//! Makes an output image fit what MCP clients and model providers take.

use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageFormat, ImageReader, Limits, Rgb, RgbImage};
use rmcp::model::ContentBlock;
use tokio::sync::Semaphore;

use crate::model::Output;

/// Claude Desktop refuses a result of more than 1 MB. This leaves room for base64 and for the text.
pub const MAX_TOTAL_BYTES: usize = 660_000;
/// Providers refuse a larger image once a conversation has many.
const MAX_SIDE: u32 = 2000;
const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_DECODED_BYTES: u64 = 400 << 20;
const JPEG_QUALITY: u8 = 80;

/// A small file may decode to a huge image, so only this many are in memory at once.
static ROOM: Semaphore = Semaphore::const_new(2);

pub struct Picture {
    pub bytes: Vec<u8>,
    format: ImageFormat,
}

impl Picture {
    pub fn into_block(self) -> ContentBlock {
        ContentBlock::image(BASE64_STANDARD.encode(self.bytes), self.format.to_mime_type())
    }
}

pub fn may_be_one(output: &Output) -> bool {
    matches!(&*output.media_type, "image/png" | "image/jpeg") && output.size <= MAX_FILE_BYTES
}

/// Returns a picture of at most `room` bytes, or None if the file is not a sound image.
pub async fn fit(download: impl Future<Output = Option<Vec<u8>>>, room: usize) -> Option<Picture> {
    let place = ROOM.acquire().await;
    let bytes = download.await?;
    let fitting = tokio::task::spawn_blocking(move || {
        let _place = place;
        fit_bytes(bytes, room)
    });
    fitting.await.ok()?
}

/// Even an image that fits is decoded, because a provider rejects the whole conversation if one is damaged.
fn fit_bytes(bytes: Vec<u8>, room: usize) -> Option<Picture> {
    let mut reader = ImageReader::new(Cursor::new(&bytes[..])).with_guessed_format().ok()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    reader.limits(limits);
    let format = reader.format()?;
    let mut image = reader.decode().ok()?;
    let mut side = image.width().max(image.height());
    if side <= MAX_SIDE && bytes.len() <= room {
        return Some(Picture { bytes, format });
    }
    side = side.min(MAX_SIDE);
    while side > 0 {
        image = on_white(&image.thumbnail(side, side));
        let mut encodings = [format, ImageFormat::Jpeg].into_iter().filter_map(|format| encode(&image, format));
        if let Some(picture) = encodings.find(|picture| picture.bytes.len() <= room) {
            return Some(picture);
        }
        side = side * 3 / 4;
    }
    None
}

/// A JPEG has no transparency, and a chart's black text would be lost on black.
fn on_white(image: &DynamicImage) -> DynamicImage {
    let layers = image.to_rgba8();
    let blend = |x, y| {
        let [red, green, blue, opacity] = layers.get_pixel(x, y).0;
        Rgb([red, green, blue].map(|colour| 255 - (u16::from(255 - colour) * u16::from(opacity) / 255) as u8))
    };
    RgbImage::from_fn(layers.width(), layers.height(), blend).into()
}

fn encode(image: &DynamicImage, format: ImageFormat) -> Option<Picture> {
    let mut bytes = Vec::new();
    let written = match format {
        ImageFormat::Jpeg => image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)),
        _ => image.write_to(Cursor::new(&mut bytes), format),
    };
    written.ok().map(|()| Picture { bytes, format })
}
