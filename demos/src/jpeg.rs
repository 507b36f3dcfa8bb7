//! Decodes the JPEG frames in which Minari stores images.

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::array::{Layout, Values, allocate};
use crate::error::{ReadProblem, damaged};

pub(crate) fn is_frame(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xff\xd8\xff\xe0\x00\x10JFIF")
}

/// Returns the layout of `count` frames like `first`.
pub(crate) fn layout(name: &str, first: &[u8], count: usize) -> Result<Layout, ReadProblem> {
    let (_, frame) = open(name, first)?;
    Ok(Layout { shape: [vec![count], frame].concat(), value_bytes: 1 })
}

pub(crate) fn decode(
    name: &str,
    layout: &Layout,
    frames: impl Iterator<Item = Result<impl AsRef<[u8]>, ReadProblem>>,
) -> Result<Values, ReadProblem> {
    let mut pixels = allocate(name, layout.len())?;
    for frame in frames {
        let frame = frame?;
        let (mut decoder, shape) = open(name, frame.as_ref())?;
        if shape != layout.shape[1..] {
            return Err(ReadProblem::damaged(name, "its frames differ in size"));
        }
        pixels.extend(decoder.decode().map_err(damaged(name))?);
    }
    Ok(Values::Bytes(pixels))
}

type Decoder<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

/// Reads a frame's header, which gives its shape.
fn open<'a>(name: &str, frame: &'a [u8]) -> Result<(Decoder<'a>, Vec<usize>), ReadProblem> {
    if !is_frame(frame) {
        let found = "bytes that are not JPEG images".to_owned();
        return Err(ReadProblem::NotNumbers { name: name.to_owned(), found });
    }
    let decoder = |colours| {
        let options = DecoderOptions::default().set_strict_mode(true);
        let options = options.jpeg_set_out_colorspace(colours);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(frame), options);
        decoder.decode_headers().map(|()| decoder).map_err(damaged(name))
    };
    let coloured = decoder(ColorSpace::RGB)?;
    let (width, height) = coloured.dimensions().unwrap_or_default();
    if coloured.input_colorspace() == Some(ColorSpace::Luma) {
        return Ok((decoder(ColorSpace::Luma)?, vec![height, width]));
    }
    Ok((coloured, vec![height, width, 3]))
}
