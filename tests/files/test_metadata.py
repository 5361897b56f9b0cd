"""Metadata is preserved in saved files, as verified with Pillow."""

import io
import json
import struct
from pathlib import Path
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base

from srf_studio import __version__, read, write
from srf_studio.files.display import convert_for_display
from srf_studio.restore.settings import DenoiseSettings

FILE_NAMES = ["b.jpg", "b.png", "b.tif", "b.webp", "b.avif"]
ICC = imagecodecs.cms_profile("adobergb")
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
 xmlns:tiff="http://ns.adobe.com/tiff/1.0/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
 exif:GPSLatitude="43,28.04N" tiff:Orientation="6" xmp:Label="Grün &amp; gut">
<exif:GPSLongitude>11,53.10E</exif:GPSLongitude><photoshop:City>Arezzo</photoshop:City>
<xmp:Thumbnails>STALE</xmp:Thumbnails></rdf:Description></rdf:RDF></x:xmpmeta>""".encode()
MAKER_NOTE = b"a maker's note that points into itself"


@pytest.fixture
def tagged_picture(tmp_path, noisy_ramp):
    exif = Image.Exif()
    exif[Base.Make], exif[Base.Orientation], exif[Base.Artist] = "Maker", 6, "Zoë".encode()
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2020:01:02 03:04:05", Base.MakerNote: MAKER_NOTE}
    exif[IFD.GPSInfo] = {GPS.GPSLatitude: (43.0, 28.0, 2.5), GPS.GPSMapDatum: "WGS-84"}
    image = Image.fromarray(noisy_ramp)
    image.save(tmp_path / "a.jpg", exif=exif, icc_profile=ICC, xmp=XMP, dpi=(300, 150))
    return read(tmp_path / "a.jpg")


@pytest.mark.parametrize("name", FILE_NAMES)
def test_metadata_is_preserved(tmp_path, tagged_picture, name):
    write(tmp_path / name, tagged_picture)
    with Image.open(tmp_path / name) as saved:
        exif = saved.getexif()
        assert saved.info["icc_profile"] == ICC
        assert exif[Base.Make] == "Maker"
        assert exif[Base.Artist].encode("latin-1").decode() == "Zoë"
        assert exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] == "2020:01:02 03:04:05"
        assert exif.get_ifd(IFD.Exif)[Base.MakerNote] == MAKER_NOTE
        assert exif.get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (43, 28, 2.5)
        assert ImageOps.exif_transpose(saved).size == saved.size == (48, 64)
        xmp = saved.info["xmp"].decode()
    assert "Grün &amp; gut" in xmp
    assert "Arezzo" in xmp
    assert "STALE" not in xmp
    assert read(tmp_path / name).metadata.dpi == pytest.approx((150, 300), abs=0.05)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_resolution_without_exif_is_preserved(tmp_path, noisy_ramp, name):
    tifffile.imwrite(
        tmp_path / "a.tif", noisy_ramp, resolution=(100, 200), resolutionunit="centimeter"
    )
    write(tmp_path / name, read(tmp_path / "a.tif"))
    assert read(tmp_path / name).metadata.dpi == pytest.approx((254, 508), abs=0.05)


@pytest.mark.parametrize("name", ["b.png", "b.tif"])
def test_16_bit_files_preserve_metadata(tmp_path, tagged_picture, name):
    picture_16bit = tagged_picture.with_pixels(tagged_picture.pixels.astype(np.uint16) * 250)
    write(tmp_path / name, picture_16bit)
    saved = read(tmp_path / name)
    np.testing.assert_array_equal(saved.pixels, picture_16bit.pixels)
    assert saved.metadata.icc == ICC
    assert b"WGS-84" in saved.metadata.exif
    assert b"Arezzo" in saved.metadata.xmp


@pytest.mark.parametrize("name", FILE_NAMES)
def test_strip_location_removes_location_metadata(tmp_path, tagged_picture, name):
    tagged_picture = tagged_picture.with_metadata(
        iptc=b"\x1c\x02\x5a\0\x06Arezzo", text={"exif:GPSMapDatum": "WGS-84"}
    )
    write(tmp_path / name, tagged_picture, strip_location=True)
    data = (tmp_path / name).read_bytes()
    assert not [
        word for word in (b"WGS-84", b"43,28", b"11,53", b"Arezzo", MAKER_NOTE) if word in data
    ]
    with Image.open(tmp_path / name) as saved:
        assert not saved.getexif().get_ifd(IFD.GPSInfo)
        assert saved.getexif()[Base.Make] == "Maker"
        assert b"gut" in saved.info["xmp"]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif"])
@pytest.mark.parametrize("rotation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, noisy_ramp, name, rotation):
    exif = Image.Exif()
    exif[Base.Orientation] = rotation
    Image.fromarray(noisy_ramp[:16, :24]).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    picture = read(tmp_path / name)
    np.testing.assert_array_equal(picture.pixels, expected)
    write(tmp_path / "b.png", picture)
    np.testing.assert_array_equal(ImageOps.exif_transpose(Image.open(tmp_path / "b.png")), expected)


def test_exif_thumbnail_is_removed(tmp_path, noisy_ramp):
    def pack_ifd_entry(tag, tag_type, count, value):
        return struct.pack("<HHL4s", tag, tag_type, count, value)

    first = b"\1\0" + pack_ifd_entry(Base.Make, 2, 4, b"Abc\0") + struct.pack("<L", 26)
    second = (
        b"\2\0" + pack_ifd_entry(513, 4, 1, b"\x38") + pack_ifd_entry(514, 4, 1, b"\x09") + bytes(4)
    )
    exif = b"Exif\0\0II*\0\x08\0\0\0" + first + second + b"THUMBNAIL"
    Image.fromarray(noisy_ramp).save(tmp_path / "a.jpg", exif=exif)
    write(tmp_path / "b.jpg", read(tmp_path / "a.jpg"))
    assert b"THUMBNAIL" not in (tmp_path / "b.jpg").read_bytes()
    assert Image.open(tmp_path / "b.jpg").getexif()[Base.Make] == "Abc"


def test_maker_note_preview_is_blanked(tmp_path, noisy_ramp):
    image, preview, exif = Image.fromarray(noisy_ramp), io.BytesIO(), Image.Exif()
    image.save(preview, "JPEG")
    exif[IFD.Exif] = {Base.MakerNote: b"lens" + preview.getvalue() + b"flash"}
    image.save(tmp_path / "a.jpg", exif=exif)
    write(tmp_path / "b.jpg", read(tmp_path / "a.jpg"))
    note = Image.open(tmp_path / "b.jpg").getexif().get_ifd(IFD.Exif)[Base.MakerNote]
    assert (note[:4], note[-5:], len(note)) == (b"lens", b"flash", preview.tell() + 9)
    assert Image.open(io.BytesIO(note[4:])).size == (1, 1)
    assert preview.getvalue()[-50:] not in note


def test_maker_note_offset_is_preserved(tmp_path, tagged_picture):
    write(tmp_path / "b.jpg", tagged_picture)
    before, after = (Image.open(tmp_path / name).info["exif"] for name in ("a.jpg", "b.jpg"))
    assert before.index(MAKER_NOTE) == after.index(MAKER_NOTE)


def test_captions_and_comments_are_preserved(tmp_path, tagged_picture):
    caption = b"\x1c\x02\x78\0\x05Roses"
    write(tmp_path / "b.jpg", tagged_picture.with_metadata(iptc=caption, text={"Comment": "Café"}))
    for name in ("c.tif", "c.jpg", "c.png"):
        write(tmp_path / name, read(tmp_path / "b.jpg"))
    assert IptcImagePlugin.getiptcinfo(Image.open(tmp_path / "c.jpg")) == {(2, 120): b"Roses"}
    assert read(tmp_path / "c.tif").metadata.iptc == caption
    assert Image.open(tmp_path / "c.png").text["Comment"] == "Café"


def test_iptc_round_trips_through_photoshop_resources(tmp_path, noisy_ramp):
    caption = b"\x1c\x02\x78\0\x04Rose"
    block = b"8BIM\x04\x04\x04IPTC\0\0\0\0\x09" + caption + b"\0"
    tifffile.imwrite(tmp_path / "a.tif", noisy_ramp, extratags=[(34377, 1, len(block), block)])
    write(tmp_path / "b.png", read(tmp_path / "a.tif"))
    assert caption.hex() in Image.open(tmp_path / "b.png").text["Raw profile type iptc"]
    assert read(tmp_path / "b.png").metadata.iptc == caption


def test_xmp_in_latin_1_chunk_is_preserved(tmp_path, noisy_ramp):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"tEXt", b"XML:com.adobe.xmp\0" + XMP)
    Image.fromarray(noisy_ramp).save(tmp_path / "a.png", pnginfo=chunks)
    write(tmp_path / "b.png", read(tmp_path / "a.png"))
    assert "Grün" in Image.open(tmp_path / "b.png").info["xmp"].decode()


@pytest.mark.parametrize(("space", "index"), [(0xFFFF, "R03"), (1, "R98"), (1, "R03")])
def test_exif_adobe_rgb_tags_assign_icc_profile(tmp_path, space, index):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.ColorSpace: space, IFD.Interop: {1: index}}
    Image.new("RGB", (8, 8), (219, 0, 0)).save(tmp_path / "a.jpg", exif=exif, quality=100)
    write(tmp_path / "b.tif", read(tmp_path / "a.jpg"))
    saved = read(tmp_path / "b.tif")
    red = convert_for_display(saved.get_frame(), saved)[0, 0, 0]
    assert red == pytest.approx(255 if space == 0xFFFF else 219, abs=2)


def test_electron_microscope_pixel_size_is_preserved(tmp_path, noisy_ramp):
    tag = (34682, "s", 0, "[Scan]\r\nPixelWidth=2.5e-009\r\n")
    tifffile.imwrite(tmp_path / "a.tif", noisy_ramp[..., 0], extratags=[tag], metadata=None)
    write(tmp_path / "b.tif", read(tmp_path / "a.tif"))
    with tifffile.TiffFile(tmp_path / "b.tif") as saved:
        assert saved.fei_metadata["Scan"]["PixelWidth"] == 2.5e-9


def test_png_chunks_before_and_after_idat_are_preserved(tmp_path, noisy_ramp):
    chunks, encoded, trailing_chunk = PngImagePlugin.PngInfo(), io.BytesIO(), io.BytesIO()
    chunks.add(b"gAMA", struct.pack(">L", 100_000))
    Image.fromarray(noisy_ramp).save(encoded, "PNG", pnginfo=chunks)
    PngImagePlugin.putchunk(trailing_chunk, b"tEXt", b"Title\0Late")
    data = encoded.getvalue()
    (tmp_path / "a.png").write_bytes(data[:-12] + trailing_chunk.getvalue() + data[-12:])
    write(tmp_path / "b.png", read(tmp_path / "a.png"))
    info = Image.open(tmp_path / "b.png").info
    assert (info["gamma"], info["Title"]) == (1, "Late")


def test_xmp_records_version_and_history(tmp_path, tagged_picture):
    settings = DenoiseSettings(strength=0.5, model=Path("/home/someone/mine.srfmodel"))
    write(tmp_path / "b.png", tagged_picture.with_history_entry("denoise", settings))
    write(
        tmp_path / "c.jpg",
        read(tmp_path / "b.png").with_history_entry("denoise", DenoiseSettings()),
    )
    xmp = ElementTree.fromstring(Image.open(tmp_path / "c.jpg").info["xmp"])
    assert [e.text for e in xmp.findall(".//{*}Software")] == [f"SRF Studio {__version__}"]
    first, second = (json.loads(item.text) for item in xmp.findall(".//{*}History//{*}li"))
    assert (first["strength"], first["model"], second["strength"]) == (0.5, "mine.srfmodel", 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_corrupt_metadata_does_not_prevent_loading(tmp_path, tagged_picture, noisy_ramp):
    generator = np.random.default_rng(0)
    for _ in range(60):
        exif, xmp = bytearray(tagged_picture.metadata.exif), bytearray(XMP)
        for data in (exif, xmp):
            for index in generator.integers(6, len(data), 4):
                data[index] = generator.integers(256)
        image = Image.fromarray(noisy_ramp[:8, :8])
        image.save(tmp_path / "a.webp", exif=bytes(exif), xmp=bytes(xmp), icc_profile=b"junk")
        for name in ("b.jpg", "b.tif"):
            write(tmp_path / name, read(tmp_path / "a.webp"))
            assert read(tmp_path / name).size == (8, 8)


def test_oversized_metadata_does_not_prevent_loading(tmp_path, noisy_ramp):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("History", "x" * 3_000_000, zip=True)
    Image.fromarray(noisy_ramp).save(tmp_path / "a.png", pnginfo=chunks)
    picture = read(tmp_path / "a.png")
    np.testing.assert_array_equal(picture.pixels, noisy_ramp)
    assert "left out" in picture.metadata.notes[0]
    tifffile.imwrite(tmp_path / "a.tif", noisy_ramp, description="x" * 70_000, metadata=None)
    with pytest.warns(UserWarning, match="so much EXIF"):
        write(tmp_path / "a.jpg", read(tmp_path / "a.tif"))


@pytest.mark.parametrize(
    ("dtype", "text", "expected"),
    [
        ("i2", "-9999", -9999),
        ("u2", "0", 0),
        ("f4", "-9999.9", np.float32(-9999.9)),
        ("f4", "-3.40282e+38", np.finfo("f4").min),
        ("f4", "nan", np.nan),
    ],
)
def test_nodata_round_trips(tmp_path, dtype, text, expected):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((4, 5), dtype), extratags=[(42113, "s", 0, text)])
    write(tmp_path / "b.tif", read(tmp_path / "a.tif").with_metadata(exif=b""))
    np.testing.assert_equal(read(tmp_path / "b.tif").metadata.nodata, float(expected))


@pytest.mark.parametrize("name", FILE_NAMES)
def test_exif_3_utf8_tags_are_preserved(tmp_path, noisy_ramp, name):
    artist = "Zoë Müller\0".encode()
    exif = b"Exif\0\0II*\0" + struct.pack("<LHHHLLL", 8, 1, Base.Artist, 129, len(artist), 26, 0)
    Image.fromarray(noisy_ramp[:8, :8]).save(tmp_path / "a.jpg", exif=exif + artist)
    write(tmp_path / name, read(tmp_path / "a.jpg"))
    data = (tmp_path / name).read_bytes()
    assert artist in data
    assert struct.pack("<HHL", Base.Artist, 2 if name == "b.tif" else 129, len(artist)) in data


@pytest.mark.parametrize("name", ["b.tif", "b.jpg"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("offset", [100, 20_000])
def test_absolute_offsets_in_maker_note_stay_valid(tmp_path, noisy_ramp, name, order, offset):
    def pack_directory(tag, tag_type, count, value):
        return struct.pack(order + "HHHLLL", 1, tag, tag_type, count, value, 0)

    note = b"SONY DSC \0\0\0" + pack_directory(1, 2, 8, offset + 30) + b"50 mm/2\0"
    exif = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "L", 8)
    exif += pack_directory(IFD.Exif, 4, 1, 26) + pack_directory(IFD.MakerNote, 7, len(note), offset)
    exif = b"Exif\0\0" + exif.ljust(offset, b"\0") + note
    Image.fromarray(noisy_ramp).save(tmp_path / "a.jpg", exif=exif)
    write(tmp_path / name, read(tmp_path / "a.jpg"))
    saved = Image.open(tmp_path / name)
    data = (tmp_path / name).read_bytes() if name == "b.tif" else saved.info["exif"][6:]
    assert data[:4] == exif[6:10]
    saved_note = saved.getexif().get_ifd(IFD.Exif)[IFD.MakerNote]
    (value_offset,) = struct.unpack_from(order + "L", saved_note, 22)
    assert data[value_offset : value_offset + 8] == b"50 mm/2\0"


def test_exif_is_preserved_in_bigtiff(tmp_path, tagged_picture, monkeypatch):
    monkeypatch.setattr("srf_studio.files.codecs.tiff_writing._BIG_TIFF_BYTES", 0)
    write(tmp_path / "b.tif", tagged_picture)
    with tifffile.TiffFile(tmp_path / "b.tif") as saved:
        assert saved.is_bigtiff
        assert saved.pages[0].tags["GPSTag"].value["GPSMapDatum"] == "WGS-84"
        np.testing.assert_array_equal(saved.asarray(), tagged_picture.pixels)
