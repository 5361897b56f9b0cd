"""Minimal encoders of CZI, ND2 and LIF, for which the libraries have none."""

import itertools
import struct

import imagecodecs
import numpy as np

PIXELS = np.random.default_rng(0).integers(0, 4096, (2, 3, 2, 6, 8), np.uint16)
"""Two positions, three time points and two channels."""
STAGE_POSITIONS = ((-120.5, 300.0, 7.25), (4000.0, 0.0, 8.0))
CZI_XML = """<ImageDocument><Metadata><Objective>Plan &amp; Apo 63×</Objective>
<GPSLatitude>48.1</GPSLatitude>
<Scaling><Items><Distance Id="X"><Value>2.5E-07</Value></Distance>
<Distance Id="Y"><Value>2.5E-07</Value></Distance></Items></Scaling>
<Information><Image><ComponentBitCount>12</ComponentBitCount><Dimensions>
<Channels><Channel Name="DAPI"><Color>#FF0000FF</Color></Channel>
<Channel Name="GFP"><Color>#FF00FF00</Color></Channel></Channels>
<S><Scenes><Scene Index="0" Name="A1"/><Scene Index="1" Name="B2"/></Scenes></S>
</Dimensions></Image></Information></Metadata></ImageDocument>"""


def encode_czi(tiles, compression=0):
    """`tiles` lists (start indices by axis, pixels); the pixels are uint16 gray or uint8 BGR."""
    data = bytearray(112)

    def append_segment(name, content):
        offset = len(data)
        data.extend(struct.pack("<16sqq", name, len(content), len(content)) + content)
        return offset

    entries = []
    for starts, pixels in tiles:
        sizes = {"X": pixels.shape[1], "Y": pixels.shape[0]}
        entry = struct.pack(
            "<2siqii6xi",
            b"DV",
            3 if pixels.ndim == 3 else 1,
            len(data),
            0,
            compression,
            len(starts),
        ) + b"".join(
            struct.pack("<4siifi", axis.encode(), start, sizes.get(axis, 1), 0, sizes.get(axis, 1))
            for axis, start in starts.items()
        )
        stored = pixels.tobytes()
        if compression == 5:
            stored = imagecodecs.zstd_encode(stored)
        if compression == 6:
            stored = b"\3\1\1" + imagecodecs.zstd_encode(stored[::2] + stored[1::2])
        x, y, z = STAGE_POSITIONS[starts.get("S", 0)]
        tags = (
            f"<METADATA><Tags><StageXPosition>{x + starts.get('M', 0) - 0.5}</StageXPosition>"
            f"<StageYPosition>{y}</StageYPosition><FocusPosition>{z}</FocusPosition>"
            "</Tags></METADATA>"
        ).encode()
        header = struct.pack("<iiq", len(tags), 0, len(stored)) + entry
        append_segment(b"ZISRAWSUBBLOCK", header.ljust(256, b"\0") + tags + stored)
        entries.append(entry)
    directory = append_segment(
        b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries)
    )
    xml = CZI_XML.encode()
    metadata = append_segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
    times = struct.pack("<ii3d", 32, 3, 100, 102, 105)
    entry = struct.pack("<2s10xq20x8s80s", b"A1", len(data), b"CZTIMS", b"TimeStamps")
    append_segment(b"ZISRAWATTACH", struct.pack("<i12x", len(times)) + entry + bytes(112) + times)
    attachments = append_segment(b"ZISRAWATTDIR", struct.pack("<i252x", 1) + entry)
    header = b"ZISRAWFILE", 80, 80, 1, directory, metadata, attachments
    struct.pack_into("<16sqqi48xqq4xq", data, 0, *header)
    return bytes(data)


def encode_czi_positions(compression=0):
    """Each scene is a mosaic of two tiles, far from the other scene."""
    tiles = [
        (
            {"X": 10**6 * s + 4 * m, "Y": -3, "C": c, "T": t, "S": s, "M": m},
            PIXELS[s, t, c, :, 4 * m : 4 * m + 4],
        )
        for s, t, c, m in itertools.product(range(2), range(3), range(2), range(2))
    ]
    return encode_czi(tiles, compression)


def encode_nd2_fields(fields):
    data = b""
    for name, value in fields.items():
        label = (name + "\0").encode("utf-16-le")
        if isinstance(value, dict):
            body = encode_nd2_fields(value)
            header = struct.pack("<IQ", len(value), 14 + len(label) + len(body))
            code, content = 11, header + body + bytes(8 * len(value))
        elif isinstance(value, str):
            code, content = 8, (value + "\0").encode("utf-16-le")
        else:
            code, layout = {bool: (1, "<?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
            content = struct.pack(layout, value)
        data += bytes([code, len(label) // 2]) + label + content
    return data


def encode_nd2():
    points = {
        f"i{index:010}": {
            **dict(zip(("dPosX", "dPosY", "dPosZ"), STAGE_POSITIONS[index], strict=True)),
            "dPFSOffset": 0.0,
            "dPosName": name,
        }
        for index, name in enumerate(["A1", "B2"])
    }
    experiment = {
        "eType": 1,
        "uLoopPars": {"uiCount": 3, "dStart": 0.0, "dPeriod": 0.0, "dDuration": 0.0},
        "ppNextLevelEx": {
            "i0000000000": {
                "eType": 2,
                "uLoopPars": {"uiCount": 2, "bUseZ": True, "Points": points},
            }
        },
    }
    probe = {"pFluorescentProbe": {"m_sName": ""}}
    planes = {
        "a0": {"sDescription": "DAPI", "uiColor": 0xFF0000} | probe,
        "a1": {"sDescription": "GFP", "uiColor": 0x00FF00} | probe,
    }
    planes = {"uiCount": 2, "sPlaneNew": planes}
    calibration = {"bCalibrated": True, "dCalibration": 0.25}
    attributes = {"uiWidth": 8, "uiWidthBytes": 32, "uiHeight": 6, "uiComp": 2}
    attributes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 12, "uiSequenceCount": 6}
    chunks = {
        "ImageAttributesLV!": encode_nd2_fields({"SLxImageAttributes": attributes}),
        "ImageMetadataLV!": encode_nd2_fields({"SLxExperiment": experiment}),
        "ImageMetadataSeqLV|0!": encode_nd2_fields(
            {"SLxPictureMetadata": calibration | {"sPicturePlanes": planes}}
        ),
        "CustomData|AcqTimesCache!": struct.pack("<6d", 0, 900, 2000, 2900, 5000, 5900),
    }
    for index, frame in enumerate(PIXELS.transpose(1, 0, 3, 4, 2).reshape(6, -1)):
        chunks[f"ImageDataSeq|{index}!"] = bytes(8) + frame.tobytes()

    def encode_chunk(name, content, name_length=4072):
        header = struct.pack(
            f"<IIQ{name_length}s", 0x0ABECEDA, name_length, len(content), name.encode()
        )
        return header + content

    data = encode_chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32)
    chunk_map = b""
    for name, content in chunks.items():
        chunk_map += name.encode() + struct.pack("<QQ", len(data), len(content))
        data += encode_chunk(name, content)
    chunk_map += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(data))
    return data + encode_chunk("ND2 FILEMAP SIGNATURE NAME 0001!", chunk_map)


def encode_lif(images, pixel_sizes=(0.25, 0.25)):
    """`images` maps names to arrays with the axes TCYX."""
    elements, blocks = "", b""
    for (name, pixels), pixel_size, (x, y, z) in zip(
        images.items(), pixel_sizes, np.divide(STAGE_POSITIONS, 1e6), strict=True
    ):
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" Min="0" Max="4095"'
            f' NameOfMeasuredQuantity="" Unit="" LUTName="{lut}" IsLUTInverted="0" BitInc="0"'
            f' BytesInc="{index * pixels.strides[1]}"><ChannelProperty><Key>DyeName</Key>'
            f"<Value>Leica/{dye}</Value></ChannelProperty></ChannelDescription>"
            for index, (dye, lut) in enumerate([("DAPI", "Blue"), ("GFP", "Green")])
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{code}" NumberOfElements="{pixels.shape[axis]}"'
            f' Origin="0" Length="{step * (pixels.shape[axis] - 1)}" Unit="" BitInc="0"'
            f' BytesInc="{pixels.strides[axis]}"/>'
            for code, axis, step in [
                (1, 3, pixel_size / 1e6),
                (2, 2, pixel_size / 1e6),
                (4, 0, 2.5),
            ]
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription>"
            '<Attachment Name="HardwareSetting"><ATLConfocalSettingDefinition'
            f' StagePosX="{x}" StagePosY="{y}" ZPosition="{z}"/></Attachment></Image></Data>'
            f'<Memory Size="{pixels.nbytes}" MemoryBlockID="{name}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(name), 42, pixels.nbytes, 42, len(name))
        blocks += name.encode("utf-16-le") + pixels.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 42, len(xml))
    return header + xml.encode("utf-16-le") + blocks


ENCODERS = {
    "plain.czi": encode_czi_positions,
    "zstd0.czi": lambda: encode_czi_positions(5),
    "zstd1.czi": lambda: encode_czi_positions(6),
    "nikon.nd2": encode_nd2,
    "leica.lif": lambda: encode_lif({"A1": PIXELS[0], "B2": PIXELS[1]}),
}
