"""`strip_location` removes location data from every kind of metadata, and keeps the rest."""

import numpy as np
import pytest
import tifffile

from srf_studio import Picture, read, write

PIXELS = np.zeros((2, 8, 9), np.uint8)
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"


def assert_location_removed(path, picture, encoding="utf-8"):
    for strip_location in (False, True):
        write(path, picture, strip_location=strip_location)
        assert ("Testville".encode(encoding) in path.read_bytes()) != strip_location
        assert "Roses".encode(encoding) in path.read_bytes()
    np.testing.assert_array_equal(read(path).pixels, picture.pixels)


@pytest.mark.parametrize(
    "name",
    [
        "photoshop:City",
        "dc:coverage",
        "exif:GPSAreaInformation",
        "Iptc4xmpCore:CiAdrCity",
        "ns1:Sublocation",
        "geo:lat",
        "dwc:locality",
    ],
)
def test_location_names_are_removed_from_text_and_xmp(tmp_path, name):
    namespaces = f'xmlns:rdf="{RDF}" xmlns:{name.partition(":")[0]}="urn:a" xmlns:b="urn:b"'
    xmp = (
        f'<rdf:RDF {namespaces}><rdf:Description {name}="Testville" b:Title="Roses">'
        f"<{name}>Testville</{name}></rdf:Description></rdf:RDF>"
    )
    picture = Picture.from_image(PIXELS[0])
    assert_location_removed(tmp_path / "a.png", picture.with_metadata(xmp=xmp.encode()))
    text = {name: "Testville", "Comment": f"{name}=Testville\nRoses"}
    assert_location_removed(tmp_path / "a.png", picture.with_metadata(text=text))


def test_iptc_caption_is_retained(tmp_path):
    iptc = b"\x1c\x02\x5a\0\x09Testville\x1c\x02\x78\0\x05Roses"
    assert_location_removed(
        tmp_path / "a.jpg", Picture.from_image(PIXELS[0]).with_metadata(iptc=iptc)
    )


GDAL_ITEMS = '<Item name="EXIF_GPSLatitude">Testville</Item><Item name="CROP">Roses</Item>'


@pytest.mark.parametrize(
    "options",
    [
        {"extratags": [(42112, "s", 0, f"<GDALMetadata>{GDAL_ITEMS}</GDALMetadata>", True)]},
        {"extratags": [(34737, "s", 0, "Testville", True)], "description": "Roses"},
        {"metadata": {"site": {"latitude": "Testville"}, "subject": "Roses"}},
        {"ome": True, "metadata": {"MapAnnotation": {"City": "Testville", "Subject": "Roses"}}},
        {"imagej": True, "metadata": {"Info": "[GPS] GPS Latitude:\tTestville\nRoses"}},
    ],
)
def test_location_is_removed_from_tiff_tags_and_stack_headers(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **options)
    encoding = "utf-16-le" if "imagej" in options else "utf-8"
    assert_location_removed(tmp_path / "b.tif", read(tmp_path / "a.tif"), encoding)
