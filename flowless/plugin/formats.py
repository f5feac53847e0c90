"""The codecs behind the setting `format`. A plan picks one, with `plan_layout` or `plan_decoder`."""

from flowless.runtime.formats.charsets import charset_of, declared_charset, text_content
from flowless.runtime.formats.csv_writing import write_rows
from flowless.runtime.formats.inflating import Overflow, inflate
from flowless.runtime.formats.inputs import MAX_WHOLE_BYTES, Input, TooLarge, check_size
from flowless.runtime.formats.options import FileFormat, Format, FormatOptions
from flowless.runtime.formats.reading import Decoder, read_body, unpack
from flowless.runtime.formats.records import Layout, Records, Unreadable
from flowless.runtime.formats.writing import encode, pack, unpacked_name, write_json_lines, write_lines
from flowless.runtime.formats.xml_writing import write_xml

__all__ = [
    "MAX_WHOLE_BYTES",
    "Decoder",
    "FileFormat",
    "Format",
    "FormatOptions",
    "Input",
    "Layout",
    "Overflow",
    "Records",
    "TooLarge",
    "Unreadable",
    "charset_of",
    "check_size",
    "declared_charset",
    "encode",
    "inflate",
    "pack",
    "read_body",
    "text_content",
    "unpack",
    "unpacked_name",
    "write_json_lines",
    "write_lines",
    "write_rows",
    "write_xml",
]
