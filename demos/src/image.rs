//! Decodes the JPEG and PNG frames in which Minari, LeRobot and ML-Agents store images.

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_png::PngDecoder;
use zune_png::zune_core::bit_depth::BitDepth;

use crate::array::{Layout, Sink, Values};
use crate::error::{ReadProblem, damaged};
use crate::limits;

pub(crate) const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

/// The test is strict, because a row of raw pixels must not pass it.
pub(crate) fn is_frame(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xff\xd8\xff\xe0\x00\x10JFIF") || bytes.starts_with(PNG_SIGNATURE)
}

/// Returns the layout of `count` frames like `first`.
pub(crate) fn layout(name: &str, first: &[u8], count: usize) -> Result<Layout, ReadProblem> {
    let frame = Frame::open(name, first)?;
    let lossy = matches!(frame.decoder, Decoder::Jpeg(_));
    Ok(Layout { shape: [vec![count], frame.shape].concat(), value_bytes: 1, lossy })
}

/// Hands over the pixels of one frame of an array.
pub(crate) fn stream(
    name: &str,
    layout: &Layout,
    bytes: &[u8],
    sink: &mut Sink,
) -> Result<(), ReadProblem> {
    let frame = Frame::open(name, bytes)?;
    if frame.shape != layout.row_shape() {
        return Err(ReadProblem::damaged(name, "its frames differ in size"));
    }
    sink(Values::Bytes(frame.pixels(name)?))
}

/// An image whose header has been read.
pub(crate) struct Frame<'a> {
    /// The axes are height, width and, unless the image is grey, channels.
    pub(crate) shape: Vec<usize>,
    decoder: Decoder<'a>,
}

enum Decoder<'a> {
    Jpeg(Box<JpegDecoder<ZCursor<&'a [u8]>>>),
    Png(Box<PngDecoder<ZCursor<&'a [u8]>>>),
}

impl<'a> Frame<'a> {
    pub(crate) fn open(name: &str, bytes: &'a [u8]) -> Result<Self, ReadProblem> {
        let not_numbers = |found: &str| {
            Err(ReadProblem::NotNumbers { name: name.to_owned(), found: found.to_owned() })
        };
        let (decoder, size, channels) = if bytes.starts_with(PNG_SIGNATURE) {
            let mut png = PngDecoder::new(ZCursor::new(bytes));
            png.decode_headers().map_err(|cause| damaged(name)(format!("{cause:?}")))?;
            if png.depth() == Some(BitDepth::Sixteen) {
                return not_numbers("16-bit PNG images");
            }
            let size = png.dimensions();
            let channels = png.colorspace().map_or(0, |colours| colours.num_components());
            (Decoder::Png(png.into()), size, channels)
        } else if bytes.starts_with(b"\xff\xd8\xff") {
            let open = |colours| {
                let options = DecoderOptions::default().set_strict_mode(true);
                let options = options.jpeg_set_out_colorspace(colours);
                let mut jpeg = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
                jpeg.decode_headers().map(|()| jpeg).map_err(damaged(name))
            };
            let coloured = open(ColorSpace::RGB)?;
            let size = coloured.dimensions();
            match coloured.input_colorspace() {
                Some(ColorSpace::Luma) => (Decoder::Jpeg(open(ColorSpace::Luma)?.into()), size, 1),
                _ => (Decoder::Jpeg(coloured.into()), size, 3),
            }
        } else {
            return not_numbers("bytes that are neither JPEG nor PNG images");
        };
        let (width, height) = size.unwrap_or_default();
        limits::ITEM_BYTES.check((width * height * channels) as u64)?;
        let mut shape = vec![height, width];
        shape.extend((channels != 1).then_some(channels));
        Ok(Self { shape, decoder })
    }

    pub(crate) fn pixels(self, name: &str) -> Result<Vec<u8>, ReadProblem> {
        match self.decoder {
            Decoder::Jpeg(mut jpeg) => jpeg.decode().map_err(damaged(name)),
            Decoder::Png(mut png) => {
                png.decode_raw().map_err(|cause| damaged(name)(format!("{cause:?}")))
            }
        }
    }
}
